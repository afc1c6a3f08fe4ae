"""Workers that really die, hang, or lose their GPU."""

import shlex
import signal
from pathlib import Path
from types import SimpleNamespace

from gpuops.pytest_plugin.workers import crashes
from gpuops.reporting.results import CaseResult
from tests.jobs.running import PYTEST, plain_case, run, run_pytest, validate

CAUSES = dict.fromkeys([11, 13, 14, 17, 19], "crash") | dict.fromkeys([12, 15, 18, 20], "fault")


def test_ten_crashes_fail_ten_cases_by_name_and_the_rest_run(gpus):
    outcome = validate("deadly", "--timeout", "5")  # with no -n
    expected = {plain_case("deadly", size): each for size, each in CAUSES.items()}
    expected[plain_case("deadly", 16)] = "timeout"
    assert (outcome.status, outcome.stderr, outcome.others()) == (1, "", expected)
    assert outcome.report["is_complete"]
    assert f"{outcome.report['expected'] - 10} passed, 10 failed" in outcome.stdout
    assert all(each in outcome.stdout for each in expected)
    assert gpus() == {f"gw{i}": "GPU-aaaa" for i in range(11)}  # and none in the controller
    assert not Path(Path("scratch").read_text()).exists()

    messages, reruns = outcome.others("message"), outcome.others("rerun")
    assert "signal 11 (Segmentation fault)" in messages[plain_case("deadly", 11)]
    assert "in string_at" in messages[plain_case("deadly", 11)]
    assert "exited with status 0" in messages[plain_case("deadly", 14)]
    assert "time limit of 5 s" in messages[plain_case("deadly", 16)]
    assert reruns[plain_case("deadly", 16)].endswith("--timeout 5")
    again = run(*shlex.split(reruns[plain_case("deadly", 12)]), "-n0")
    assert again.status == 1
    assert messages[plain_case("deadly", 12)] in again.stdout


def test_a_crash_can_be_expected_and_otherwise_counts_for_x():
    cases = [f"--case={plain_case('deadly', size)}" for size in (3, 13, 14, 30)]
    outcome = validate(*cases, "-x", "--xfail", "deadly/*/13/*: it aborts")
    assert outcome.status == 1
    assert [each["verdict"] for each in outcome.report["results"]] == [
        "passed",
        "xfailed",
        "failed",
    ]
    assert not outcome.report["is_complete"]
    assert "incomplete, with 3 of 4 results: stopping after 1 failures" in outcome.stdout


def test_a_lack_of_memory_is_reported_as_that_and_an_exit_is_no_pass():
    outcome = validate("troubled")
    expected = {7: "memory", 8: "exception", 9: "memory", 10: "exception", 11: "exception"}
    assert outcome.others() == {plain_case("troubled", size): e for size, e in expected.items()}
    assert outcome.status == 1
    assert "SystemExit: 0" in outcome.others("message")[plain_case("troubled", 8)]
    assert "runner.py" not in outcome.stdout
    rant = outcome.others("message")[plain_case("troubled", 10)]
    assert "a lone \\ud800!" in rant
    assert len(rant) < 20_000
    assert all(outcome.others("rerun").values())

    outcome = validate("vast", "-n0")
    assert (outcome.status, outcome.stderr) == (3, "")
    (message,) = set(outcome.others("message").values())
    assert message.startswith("out of memory: the case needs at least 2,199.0 GB, and the host")
    assert outcome.stdout.count(message) == 1
    assert "\n" not in message


def test_a_kill_is_put_down_to_memory_only_if_linux_has_counted_one(monkeypatch, tmp_path):
    node = SimpleNamespace(gateway=SimpleNamespace(spec=SimpleNamespace(popen=True)))
    node.gateway._io = SimpleNamespace(popen=SimpleNamespace(wait=lambda timeout: -signal.SIGKILL))
    worker, found = crashes.Worker(tmp_path / "faulthandler.log"), []
    for kills in (0, 1):
        monkeypatch.setattr(crashes, "oom_kills", lambda n=kills: worker.kills_before + n)
        crashes.diagnose_crash(result := CaseResult("a", "b", "c"), node, worker, timeout=0)
        found.append((result.verdict, result.cause))
    assert found == [("failed", "crash"), ("blocked", "memory")]


def test_a_worker_that_cannot_even_start_ends_the_run():
    Path("fatal.py").write_text("import os\nos._exit(0)")
    outcome = validate("--load", "fatal.py")
    assert outcome.status == 3
    assert outcome.stderr == "error: a worker died before its first test: it exited with status 0\n"
    assert outcome.report["verdict"] == "blocked"


OWN_TESTS = """
import os, pytest

pytestmark = pytest.mark.xdist_group("all")

@pytest.fixture(autouse=True)
def _log(request):
    with open("ran", "a") as file:
        print(request.node.name, file=file)

def test_faults(gpuops_device):
    gpuops_device.state = "faulted"

def test_after_the_fault(make_tensor):
    make_tensor((2,), "int8", fill=1)

def test_crashes():
    os._exit(3)

def test_after_the_crash(make_tensor):
    make_tensor((2,), "int8", fill=1)
"""


def test_own_tests_are_contained_in_a_job_and_none_of_a_group_is_rerun_or_dropped(gpus):
    Path("test_own.py").write_text(OWN_TESTS)
    outcome = run_pytest("--gpuops-device=cuda:2", "--dist=loadgroup")
    assert outcome.status == 1
    assert "2 failed, 2 passed" in outcome.stdout
    found = {name.partition("@")[0]: cause for name, cause in outcome.others().items()}
    assert found == {"test_own.py::test_faults": "fault", "test_own.py::test_crashes": "crash"}
    assert len(Path("ran").read_text().split()) == 4
    assert list(gpus().values()) == ["GPU-cccc"] * 3
    assert "--gpuops-device=cuda:2" in outcome.stdout.partition("rerun:")[2]


LATE_FAULT = """
import pytest

@pytest.fixture
def careless(gpuops_device):
    yield
    gpuops_device.state = "faulted"

def test_faults(careless): pass
def test_next(gpuops_device): pass
"""


def test_outside_a_job_even_a_fixtures_fault_stops_the_run_and_fails_no_other_test(gpus):
    Path("test_own.py").write_text(LATE_FAULT)
    outcome = run(*PYTEST)
    assert outcome.status == 2
    assert "ERROR test_own.py::test_faults - gpuops.errors.KernelFault" in outcome.stdout
    assert "test_faults left the GPU unusable" in outcome.stdout
    assert "1 passed, 1 error" in outcome.stdout
