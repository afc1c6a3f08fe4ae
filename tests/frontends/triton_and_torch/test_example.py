"""examples/, run as its workflow runs it: green as it is, and red at the line of each new bug."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.conftest import ROOT
from tests.jobs.kernels.actions import Runner
from tests.jobs.kernels.running import line_of

# By file: the change that breaks it, the kind of finding, and text on each of the finding's lines.
BUGS = {
    "kernels/gemm.cu": (
        ("__syncthreads();  // everyone has read them", ""),
        "race",
        ["sum += a_tile", "b_tile[y][x] ="],
    ),
    "kernels/softmax.py": (
        ("mask=inside, other", "mask=column <= columns, other"),
        "out-of-bounds",
        ["tl.load"],
    ),
    "kernels/histogram.py": (
        ("atomicAdd(&counts[bytes[i]], 1)", "counts[bytes[i]] += 1"),
        "race",
        ["counts[bytes[i]]"],
    ),
}


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    workspace = shutil.copytree(ROOT / "examples", folder / "project")
    (workspace / ".git").mkdir()
    return Runner(workspace, folder / "temp")


def run_the_workflow(runner):
    """Whether each use of the action failed, and the errors that they uploaded."""
    workflow = yaml.safe_load((runner.workspace / ".github/workflows/kernels.yml").read_text())
    failed, errors = [], []
    for step in workflow["jobs"]["kernels"]["steps"]:
        if "/gpuops@" in step["uses"]:
            failed.append(runner.use(step["with"]).failed)
            file = Path(runner.used["github/codeql-action/upload-sarif"]["sarif_file"])
            (run,) = json.loads(file.read_text())["runs"]
            assert run["invocations"][0]["executionSuccessful"]
            errors += [result for result in run["results"] if result["level"] == "error"]
    return failed, errors


def place(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def test_the_example_passes(runner):
    assert run_the_workflow(runner) == ([False, False], [])
    assert 'tests="2" failures="0"' in (runner.workspace / "reports/gpuops.xml").read_text()


def test_breaking_each_kernel_turns_the_job_red_at_its_line(runner):
    files = {runner.workspace / name: (runner.workspace / name).read_text() for name in BUGS}
    for (file, text), ((old, new), *_) in zip(files.items(), BUGS.values(), strict=True):
        assert old in text
        file.write_text(text.replace(old, new))
    expected = {
        name: (kind, {(name, line_of(runner.workspace / name, text)) for text in texts})
        for name, (_, kind, texts) in BUGS.items()
    }
    try:
        failed, errors = run_the_workflow(runner)
    finally:
        for file, text in files.items():
            file.write_text(text)
    assert failed == [True, True]
    found = [
        (error["ruleId"], set(map(place, error["locations"] + error["relatedLocations"])))
        for error in errors
    ]
    assert [own for own in expected.values() if own not in found] == []
