import ast
import doctest
import inspect
import operator
import re

import pytest

from samediff import SameDiff
from tests.ops import catalogue
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, figures):
    monkeypatch.chdir(tmp_path)
    assert "assert " in code_of(page) or "print(" in code_of(page)
    exec(compile(code_of(page), page.name, "exec"), {"__name__": "example"})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_catalogue_is_up_to_date():
    assert (ROOT / "docs" / "ops.md").read_text("utf-8") == catalogue.page(), "run `make docs`"


def test_each_method_of_samediff_has_a_counterpart():
    page, sd = (ROOT / "docs" / "from-samediff.md").read_text("utf-8"), SameDiff("numpy")
    counts = {}
    for section in page.split("\n## ")[1:]:
        rows = dict(re.findall(r"^\| `(\w+)` \| (.+) \|$", section, re.M))
        counts[section.split()[0]] = len(rows)
        for code in re.findall(r"`([^`]+)`", " ".join(rows.values())):
            for call in ast.walk(ast.parse(code.replace("\\|", "|"))):
                if isinstance(call, ast.Call) and re.fullmatch(r"sd[.\w]+", ast.unparse(call.func)):
                    function = operator.attrgetter(ast.unparse(call.func)[3:])(sd)
                    keywords = {keyword.arg: None for keyword in call.keywords}
                    inspect.signature(function).bind(*call.args, **keywords)
    assert counts == {
        "SDBaseOps": 103,
        "SDMath": 113,
        "SDNN": 34,
        "SDCNN": 23,
        "SDRNN": 7,
        "SDLoss": 13,
        "SDRandom": 7,
        "SDLinalg": 19,
        "SDImage": 17,
        "SDBitwise": 12,
    }


@pytest.mark.parametrize("method", ["while_loop", "scan"])
def test_the_examples_in_methods(method):
    text = getattr(SameDiff, method).__doc__
    examples = doctest.DocTestParser().get_doctest(text, {"SameDiff": SameDiff}, method, None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 3)
