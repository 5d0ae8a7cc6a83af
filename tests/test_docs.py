import ast
import doctest
import inspect
import operator
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from samediff import SameDiff, errors
from tests.ops import catalogue
from tests.support import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
TEXTS = {
    page: page.read_text("utf-8")
    for page in [*ROOT.glob("*.md"), *ROOT.glob("examples/*.md"), *MANUAL]
}
EVERYTHING = "\n".join(TEXTS.values())
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def examples(page):
    """In order: Python blocks, compiled with the page's line numbers, and `samediff` arguments."""
    for block in BLOCK.finditer(TEXTS[page]):
        language, code = block.groups()
        if language == "python":
            lines_before = TEXTS[page].count("\n", 0, block.start(2))
            yield compile("\n" * lines_before + code, str(page), "exec")
        elif language == "sh":
            for arguments in re.findall(r"^samediff (.+)", code.replace("\\\n", ""), re.M):
                yield shlex.split(arguments, comments=True)


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, figures):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in examples(page):
        if isinstance(example, list):
            subprocess.run([sys.executable, "-m", "samediff", *example], check=True)
        else:
            exec(example, names)


def test_no_block_escapes_by_its_label():
    assert {language for language, _ in BLOCK.findall(EVERYTHING)} == {"python", "sh", "text"}
    assert "```" not in BLOCK.sub("", EVERYTHING)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", TEXTS[page]), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", TEXTS[page]))
    for target, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / target).resolve() if target else page, anchor


def test_links_lead_somewhere():
    for page in TEXTS:
        for file, anchor in links(page):
            assert file.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(file), f"{page.name}: {file.name}#{anchor}"


def test_the_readme_links_to_each_page():
    assert set(MANUAL) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_make_targets_exist():
    targets = set(re.findall(r"(?:^|`)make ([a-z-]+)", EVERYTHING, re.M))
    planned = subprocess.run(
        ["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True, text=True
    )
    benchmarks = re.findall(r"-m benchmarks\.(\w+)", planned.stdout)
    assert benchmarks
    assert all((ROOT / "benchmarks" / f"{name}.py").exists() for name in benchmarks)


def test_the_extras_are_those_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"].keys()
    installed = ",".join(re.findall(r'pip install "\.\[(.+?)\]"', EVERYTHING))
    assert set(installed.split(",")) <= extras
    for extra in extras - {"test", "dev"}:
        assert f"`{extra}`" in TEXTS[ROOT / "docs" / "getting-started.md"]


def test_each_error_is_in_the_table():
    for name, kind in vars(errors).items():
        if inspect.isclass(kind) and issubclass(kind, errors.SameDiffError):
            assert f"`{name}`" in TEXTS[ROOT / "docs" / "graphs.md"]


def test_the_catalogue_is_up_to_date():
    assert TEXTS[ROOT / "docs" / "ops.md"] == catalogue.page(), "run `make docs`"


@pytest.mark.parametrize("page", ["from-pytorch.md", "from-samediff.md"])
def test_the_counterparts_can_be_called_as_written(page):
    sd = SameDiff("numpy")
    cells = re.findall(r"^\| .+? \| (.+?) \|", TEXTS[ROOT / "docs" / page], re.M)
    calls = [
        call
        for code in re.findall(r"`([^`]+)`", " ".join(cells))
        if "sd." in code
        for call in ast.walk(ast.parse(code))
        if isinstance(call, ast.Call) and re.fullmatch(r"sd[.\w]+", ast.unparse(call.func))
    ]
    assert calls
    for call in calls:
        function = operator.attrgetter(ast.unparse(call.func).removeprefix("sd."))(sd)
        keywords = {keyword.arg: None for keyword in call.keywords}
        inspect.signature(function).bind(*call.args, **keywords)


def test_each_method_of_samediff_has_a_counterpart():
    sections = TEXTS[ROOT / "docs" / "from-samediff.md"].split("\n## SD")[1:]
    counts = {
        f"SD{section.split()[0]}": len(set(re.findall(r"^\| `(\w+)` \| .+ \|$", section, re.M)))
        for section in sections
    }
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
