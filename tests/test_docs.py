import doctest
import re

import pytest

from samediff import Op, SameDiff
from samediff.ops import namespaces
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page):
    assert "assert " in code_of(page) or "print(" in code_of(page)
    exec(compile(code_of(page), page.name, "exec"), {"__name__": "example"})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_table_of_ops_is_complete():
    rows = re.findall(
        r"^\| `sd\.?(\w*)` \| (.*) \|$", (ROOT / "docs" / "ops.md").read_text("utf-8"), re.M
    )
    sd = SameDiff("numpy")
    held = {
        name: type(value)
        for name, value in vars(sd).items()
        if isinstance(value, namespaces.Namespace)
    }
    assert {name: listed.split() for name, listed in rows} == {
        name: sorted(key for key, value in vars(namespace).items() if isinstance(value, Op))
        for name, namespace in ({"": namespaces.BaseOps} | held).items()
    }


@pytest.mark.parametrize("method", ["while_loop", "scan"])
def test_the_examples_in_methods(method):
    text = getattr(SameDiff, method).__doc__
    examples = doctest.DocTestParser().get_doctest(text, {"SameDiff": SameDiff}, method, None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 3)
