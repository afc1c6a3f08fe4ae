"""The docs' Python examples run as written, and the operators that they declare validate."""

import re
import runpy

import pytest

import gpuops
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if BLOCK.search(each.read_text())], ids=lambda page: page.name
)
def test_examples(page, python, tmp_path):
    code = "\n".join(BLOCK.findall(page.read_text()))
    (tmp_path / "example.py").write_text(code)
    if "def test_" in code:
        result = python("-m", "pytest", "-p", "gpuops.pytest_plugin", "example.py")
    elif names := re.findall(r'gpuops\.(?:Elementwise|Operator)\(\s*"(\w+)"', code):
        result = python("-m", "gpuops", "validate", "--load", "example.py", *names)
    else:
        result = python("example.py")
    assert result.returncode == 0, result.stdout + result.stderr


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    ]
    assert links
    assert [each for each in links if not each.exists()] == []


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_each_anchor_names_one_heading():
    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]*)\)", page.read_text())
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchors(page).count(anchor) != 1] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / each for each in listed) == PAGES[1:]


def test_the_operator_reference_is_current():
    page = runpy.run_path(ROOT / "docs" / "generate.py")["page"]("operators")
    assert (ROOT / "docs" / "operators.md").read_text() == page, "run docs/generate.py operators"
    assert f" {len(gpuops.operators())} validated" in (ROOT / "README.md").read_text()
    assert sorted(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE)) == gpuops.operators()


def test_each_of_megengines_modes_has_an_operator():
    text = (ROOT / "docs" / "using-operators.md").read_text().partition("## MegEngine")[2]
    kept, _, renamed = text.partition("in lower case")[2].partition("\n\n")
    modes = {mode: mode.lower() for mode in re.findall(r"`(\w+)`", kept)}
    modes |= dict(re.findall(r"`([A-Z0-9_]+)` \| `(\w+)`", renamed))
    assert len(modes) == len(set(modes.values())) == 86
    assert set(modes.values()) < set(gpuops.operators())


def test_the_table_of_accuracy_names_its_device_and_counts_every_operator():
    text = (ROOT / "docs" / "tolerances.md").read_text()
    measured = text.partition("Measured with gpuops")[2]
    assert re.match(r" \S+ on (cpu|cuda)", measured)
    rows = re.findall(r"^\| `(\w+)`", measured, re.MULTILINE)
    assert len(rows) + int(re.search(r"The other (\d+)", measured)[1]) == len(gpuops.operators())
