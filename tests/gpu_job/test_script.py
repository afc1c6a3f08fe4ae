"""What `.ci/gpu` makes of its steps. A fake interpreter plays them."""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from tests.gpu_job.running import FILES, SCRIPT, Results, install_program, run_job

STEPS = ["doctor", "cupy", "validate", "instructions", "everyday", "crosscheck"]
STEPS += ["compute-sanitizer"]


@pytest.fixture
def job(tmp_path, monkeypatch):
    folder = tmp_path / "the results"
    monkeypatch.setenv("PYTHON", install_program(tmp_path / "python", "fake_python.py"))
    monkeypatch.setenv("RESULTS", str(folder))
    for name in ("DEADLINE", "GRACE", "CASE_LIMIT", "CROSSCHECK_LIMIT", "SELECT", "TIER"):
        monkeypatch.delenv(name, raising=False)  # these tests may run in the job itself
    return partial(run_job, folder)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_default_steps_leave_three_files_and_the_summary_comes_last(job):
    ran = job()
    assert (ran.status, ran.stderr) == (0, "")
    assert list(ran.verdicts.items()) == [(step, "passed") for step in STEPS]
    assert sorted(path.name for path in ran.folder.iterdir()) == FILES
    assert ran.stdout == f"{ran.log}\n== summary\n{ran.summary}"
    assert "\n  the last line of validate\n" in ran.summary
    assert len(ran.packed) == 5
    for count, step in enumerate(STEPS[1:]):
        assert f"before {step}, the archive had {count}\n" in ran.log


def test_every_case_has_a_time_limit(job):
    lines = job(*STEPS, "bench").log.splitlines()
    calls = dict(line.split(" got ") for line in lines if " got " in line)
    assert all("'--timeout', '60'" in calls[step] for step in ("validate", "crosscheck", "bench"))
    assert all("timeout=60'" in calls[step] for step in ("cupy", "instructions", "everyday"))
    assert "'add', 'divide'" in calls["crosscheck"]


def test_a_later_call_adds_to_the_results_and_replaces_only_its_own_steps(job):
    job("validate", "crosscheck")
    ran = job("bench", "crosscheck", crosscheck="hang", CROSSCHECK_LIMIT="2")
    assert ran.packed == {
        "validate/validate.json": b"saved early",
        "bench/bench.json": b"saved early",
        "crosscheck/crosscheck.json": b"saved on the way out",
    }
    assert "the last line of validate" in ran.log
    assert (ran.status, ran.verdicts["crosscheck"]) == (124, "STOPPED at its time limit")


@pytest.mark.parametrize(
    ("steps", "variables"), [(["doctor", "benhc"], {}), ([""], {}), ([], {"DEADLINE": "soon"})]
)
def test_bad_usage_runs_nothing(steps, variables, job):
    ran = job(*steps, **variables)
    assert (ran.status, ran.stdout, ran.folder.exists()) == (2, "", False)
    assert "usage: .ci/gpu FOLDER [STEP...]" in ran.stderr


def test_a_failed_step_fails_the_job_but_only_the_doctor_stops_it(job):
    ran = job("cupy", "validate", "compute-sanitizer", cupy="exit 1", compute_sanitizer="exit 77")
    assert (ran.status, *ran.verdicts.values()) == (1, "FAILED with status 1", "passed", "skipped")
    ran = job("doctor", "bench", doctor="exit 3")
    assert (ran.status, ran.verdicts["bench"]) == (3, "NOT RUN, as doctor failed")
    assert job("compute-sanitizer", compute_sanitizer="exit 77").status == 0


def test_a_step_that_hangs_in_native_code_keeps_what_it_had_and_leaves_no_worker(job, tmp_path):
    ran = job("crosscheck", "bench", crosscheck="hang deaf", CROSSCHECK_LIMIT="2", GRACE="1")
    assert (ran.status, ran.verdicts) == (137, {"crosscheck": "KILLED", "bench": "passed"})
    assert ran.packed["crosscheck/crosscheck.json"] == b"saved early"
    assert has_ended((tmp_path / "worker").read_text())


def test_the_deadline_stops_a_step_and_the_rest_are_not_taken_for_passed(job):
    ran = job("validate", "everyday", validate="hang", DEADLINE="3")
    assert (ran.status, ran.verdicts["everyday"]) == (124, "NOT RUN, as no time was left")
    assert ran.packed == {"validate/validate.json": b"saved on the way out"}


def test_a_cancelled_job_lets_its_step_save(job, tmp_path):
    folder = Path(os.environ["RESULTS"])
    command, variables = [SCRIPT, folder, "validate", "bench"], os.environ | {"validate": "hang"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "worker").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        stdout, _ = process.communicate()
    ran = Results(folder, process.returncode, stdout, "")
    assert (ran.status, ran.verdicts["bench"]) == (130, "NOT RUN, as the job was cancelled")
    assert ran.packed == {"validate/validate.json": b"saved on the way out"}
    assert stdout.endswith(ran.summary)


def test_no_file_outgrows_16_mib(job):
    ran = job("cupy", "validate", "everyday", cupy="flood", validate="bloat")
    assert max(path.stat().st_size for path in ran.folder.iterdir()) < 16 << 20
    assert all(words in ran.log for words in ("cupy got", "last line of cupy", "everyday got"))
    assert sorted(ran.packed) == ["cupy/tests.json", "everyday/tests.json"]
    assert "validate/validate.json is left out" in ran.summary
