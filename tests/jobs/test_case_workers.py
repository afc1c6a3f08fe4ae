"""The processes that crosscheck runs in, and the BLAS threads of both kinds of worker."""

import json
import os
import time
from functools import partial
from pathlib import Path

import pytest

from gpuops.errors import DeviceError, UsageError
from gpuops.jobs.case_workers import Job, run_in_workers
from tests.jobs.running import OPERATORS

BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def call_each(functions):
    return (function() for function in functions)


def always():
    return True


def lost(function, reason):
    return reason


def wait_for(path):
    while not Path(path).exists():
        time.sleep(0.02)
    return "late"


def refuse():
    raise UsageError("refused")


def blas_variables():
    return [os.environ.get(name) for name in BLAS]


def batches(*groups, prepare=always):
    return run_in_workers(Job(prepare, call_each, always, lost), groups, len(groups), 60)


def test_results_come_as_they_are_ready_and_not_in_the_order_of_their_groups(tmp_path):
    running = batches([partial(wait_for, tmp_path / "go")], [partial(str, "early")])
    assert next(running) == ["early"]
    (tmp_path / "go").touch()
    assert list(running) == [["late"]]


def test_an_exit_with_status_0_is_a_death_and_the_rest_of_the_group_runs():
    results = batches([partial(str, "a"), partial(os._exit, 0), partial(str, "b")])
    flat = [result for batch in results for result in batch]
    assert flat == ["a", "its worker died: it exited with status 0", "b"]


def test_a_worker_that_cannot_start_ends_the_run():
    with pytest.raises(DeviceError, match=r"no case could start.*status 7"):
        list(batches([always], prepare=partial(os._exit, 7)))
    with pytest.raises(UsageError, match="refused"):
        list(batches([always], prepare=refuse))


@pytest.mark.parametrize("users", [None, "5"])
def test_workers_share_the_cores_for_blas_unless_the_user_has_chosen(
    users, monkeypatch, python, tmp_path
):
    for name in BLAS:
        monkeypatch.delenv(name, raising=False)
    if users:
        monkeypatch.setenv(BLAS[0], users)
    share = str(max(len(os.sched_getaffinity(0)) // 2, 1))
    expected, before = [users, None, None] if users else [share] * 3, blas_variables()
    results = [each for batch in batches([blas_variables], [blas_variables]) for each in batch]
    assert (results, blas_variables()) == ([expected] * 2, before)

    # BLAS reads them once, as NumPy loads.
    (tmp_path / "sitecustomize.py").write_text(
        f"""import json, os, sys
def note(event, arguments):
    if event == "import" and arguments[0] == "numpy" and sys.argv[0] == "-c":
        with open(f"{{os.getpid()}}.seen", "w") as file:
            json.dump([os.environ.get(name) for name in {BLAS}], file)
sys.addaudithook(note)"""
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    ran = python("-m", "gpuops", "validate", "my_good", "--load", OPERATORS, "-n2", "--device=cpu")
    assert ran.returncode == 0
    assert [json.loads(path.read_text()) for path in tmp_path.glob("*.seen")] == [expected] * 2
