"""Findings from each command that has them: at the right lines, and in each kind of report."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from gpuops.reporting.files import read_report
from tests.processes import run_command

FOLDER = "my <k>ernels #1 é%20"
REPORTS = ["--json=r.json", "--junit=r.xml", "--html=r.html", "--sarif=r.sarif"]
PLUGINS = ["--disable-plugin-autoload", "-p", "gpuops.pytest_plugin", "-p", "xdist.plugin"]
LAUNCH = ["--signature", "x[R, C] -> y[R, C]", "--grid", "cdiv(C, 32), R", "--block", "32"]
LAUNCH += ["--reference", "numpy:copy", "--where", "1 <= R <= 70, 1 <= C <= 70"]


class Project:
    """A repository, whose commands run in a folder below its root."""

    def __init__(self, root):
        (root / ".git").mkdir()
        self.folder = shutil.copytree(Path(__file__).with_name("buggy"), root / FOLDER)

    def python(self, *words):
        return run_command([sys.executable, "-m", *words], self.folder)

    def read(self, name):
        return (self.folder / name).read_text()

    def findings(self):
        results = read_report(self.folder / "r.json").results
        return {result.id.rpartition("::")[2]: result.findings for result in results}

    def sarif(self):
        (run,) = json.loads(self.read("r.sarif"))["runs"]
        return run

    def at(self, file, code):
        (line,) = (n for n, text in enumerate(self.read(file).split("\n"), 1) if code in text)
        return f"{FOLDER}/{file}", line


def where(finding):
    return finding.file, finding.line


def located(location):
    physical = location["physicalLocation"]
    return unquote(physical["artifactLocation"]["uri"]), physical["region"]["startLine"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checked"))
    done = project.python("gpuops", "check", "copies.cu", "--kernel=*", *LAUNCH, *REPORTS)
    assert done.returncode == 1, done.stderr
    return project


@pytest.mark.parametrize(
    ("kernel", "kind", "lines"),
    [
        ("ragged", "wrong-value", [("copies.cu", "atomicExch")]),
        ("racy", "race", [("copies.cu", "tile[threadIdx.x ^ 1]"), ("copies.cu", "= tile[")]),
        ("no_tail", "unwritten", [("copies.cu", "COPY(no_tail)")]),
        ("scribbles", "input-changed", [("copies.cu", "x[AT] = 7")]),
        ("overreads", "out-of-bounds", [("loads.cuh", "at + 1"), ("copies.cu", "= next(")]),
    ],
)
def test_each_bug_is_found_at_its_lines(checked, kernel, kind, lines):
    expected = [checked.at(*line) for line in lines]
    finding = checked.findings()[f"kernel/{kernel}"][0]
    assert (finding.kind, finding.severity, finding.kernel) == (kind, "error", kernel)
    assert where(finding) == expected[0]
    assert list(map(where, finding.places)) == expected
    assert all(code in place.code for (_, code), place in zip(lines, finding.places, strict=True))
    assert finding.case.startswith("R = ")

    results = [one for one in checked.sarif()["results"] if one["properties"]["kernel"] == kernel]
    (result,) = (one for one in results if one["ruleId"] == kind)
    assert list(map(located, result["locations"] + result["relatedLocations"])) == expected

    case = ElementTree.fromstring(checked.read("r.xml")).find(f".//*[@name='kernel/{kernel}']")
    assert (case.get("file"), int(case.get("line"))) == expected[0]
    assert "{}:{}: error: ".format(*expected[0]) + kind in case.find("system-out").text


def test_a_findings_command_finds_it_again(checked):
    finding = checked.findings()["kernel/scribbles"][0]
    words = shlex.split(finding.rerun)
    again = checked.python("gpuops", *words[words.index("check") :])
    assert again.returncode == 1
    assert finding.message.split("\n")[1] in again.stdout


@pytest.mark.parametrize("kernel", ["ragged", "no_tail"])
def test_a_map_shows_the_tiles_edge_though_the_smallest_case_has_one_element(checked, kernel):
    finding = checked.findings()[f"kernel/{kernel}"][0]
    assert finding.case == "R = 1, C = 1"
    drawn = finding.error_map
    assert (drawn.output, drawn.shape, drawn.wrong) == ("y", (65, 65), 65)
    assert drawn.cells == ("." * 64 + "4",) * 65
    assert '<path class="shade4" d="M64 0h1v1h-1zM64 1h1v1h-1z' in checked.read("r.html")


def test_the_page_marks_the_line_and_keeps_it_text(checked):
    page = checked.read("r.html")
    assert "<mark>        atomicExch(y + AT, x[AT] + 1);  // &lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert "<k>" not in page


def test_a_source_that_does_not_compile_is_a_finding_at_its_error(project):
    (project.folder / "loads.cuh").write_text(project.read("loads.cuh").replace("+ 1", "+ one"))
    done = project.python("gpuops", "check", "copies.cu", "--kernel=overreads", *LAUNCH, *REPORTS)
    assert done.returncode == 1
    ((finding,),) = project.findings().values()
    assert (finding.kind, where(finding)) == ("compile", project.at("loads.cuh", "+ one"))


def test_a_programs_findings_are_at_the_lines_of_its_strings(project):
    waiver = "--waive=count:race: a rough count will do"
    done = project.python("gpuops", "run", *REPORTS, waiver, "in_strings.py")
    assert done.returncode == 1, done.stderr
    run = read_report(project.folder / "r.json")
    assert [result.verdict for result in run.results] == ["passed", "failed", "passed"]
    (race,), (overrun, launch), () = project.findings().values()
    assert where(race) == project.at("in_strings.py", "*total +=")
    assert race.accepted == "a rough count will do"
    assert where(overrun) == project.at("in_strings.py", "total[threadIdx.x]")
    assert (launch.kind, where(launch)) == ("launch", project.at("in_strings.py", "RawKernel("))
    assert overrun.rerun == shlex.join(["gpuops", "run", waiver, "in_strings.py"])
    suppressed = {one["ruleId"]: len(one["suppressions"]) for one in project.sarif()["results"]}
    assert suppressed == {"race": 1, "out-of-bounds": 0, "launch": 0}


@pytest.mark.parametrize(
    ("program", "status", "verdict"),
    [("pass", 3, "blocked"), ("exit(5)", 5, "failed"), (None, 2, "blocked")],
)
def test_a_programs_report_is_green_only_if_its_status_is(project, program, status, verdict):
    (project.folder / "r.json").write_text("an old report")
    if program:
        (project.folder / "p.py").write_text(program)
    assert project.python("gpuops", "run", "--json=r.json", "p.py").returncode == status
    assert json.loads(project.read("r.json"))["verdict"] == verdict


def test_tests_findings_come_back_from_a_worker(project):
    flags = ["--gpuops-emulate", "-n1", "--gpuops-json=r.json", "--gpuops-sarif=r.sarif"]
    done = project.python("pytest", *PLUGINS, *flags, "suite.py")
    assert done.returncode == 1, done.stdout + done.stderr
    found = project.findings()
    errors = {test: [where(f) for f in own if f.is_failure] for test, own in found.items()}
    overrun = project.at("in_strings.py", "total[threadIdx.x]")
    assert errors == {
        "test_checked": [project.at("copies.cu", "atomicExch")],
        "test_caught": [overrun],
        "test_raised": [overrun],
        "test_compared": [project.at("suite.py", "np.eye")],
        "test_excused": [],
        "test_expected": [],
    }
    assert found["test_excused"][0].accepted == "known"
    assert found["test_compared"][0].error_map.cells == (".4", "4.")
    rerun = shlex.split(found["test_caught"][0].rerun)
    assert (rerun[:2], rerun[-1]) == (["pytest", "suite.py::test_caught"], "--gpuops-emulate")
    (result,) = (one for one in project.sarif()["results"] if one["ruleId"] == "out-of-bounds")
    assert "It shows in 1 more case." in result["message"]["text"]


def test_a_fault_outside_any_test_leaves_no_green_report(project):
    program = "from suite import test_caught as catch\ncatch()\ndef test_right(): pass"
    (project.folder / "early.py").write_text(program)
    flags = ["--gpuops-emulate", "--gpuops-json=r.json", "early.py"]
    assert project.python("pytest", *PLUGINS, *flags).returncode == 1
    assert json.loads(project.read("r.json"))["verdict"] != "passed"


def test_an_operators_mismatches_merge_into_one_finding_at_its_declaration(project):
    for shard in "12":
        flags = ["--load=operators.py", f"--shard={shard}/2", f"--json={shard}.json"]
        project.python("gpuops", "validate", "doubled", "--workers=0", *flags)
    assert project.python("gpuops", "report", "1.json", "2.json", *REPORTS).returncode == 1
    failed = [one for one in read_report(project.folder / "r.json").results if one.is_bad]
    assert len(failed) > 1
    for result in failed:
        (finding,) = result.findings
        assert (finding.case, finding.rerun) == (result.id, result.rerun)
        assert f"{finding.error_map.wrong:,} of " in finding.message
    (result,) = project.sarif()["results"]
    assert located(result["locations"][0]) == project.at("operators.py", "gpuops.Elementwise(")
