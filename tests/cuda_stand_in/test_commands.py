"""The commands on `devices/cuda.py` and real CuPy. Nothing here is a result of a GPU."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.cuda_stand_in import NAME
from tests.gpu_job.running import FILES, install_fake_compute_sanitizer, run_job

FAULTS, CRASHES, HANGS = 11, 12, 13  # as in misbehaving.py, which would register on import
LOAD = "--load", str(Path(__file__).with_name("misbehaving.py"))


def cases(*sizes):
    return [f"--case=misbehaving/int32/{size}/contiguous/typical" for size in sizes]


@pytest.fixture
def command(python):
    return lambda *arguments: python("-m", "gpuops", *arguments)


def test_the_gpu_job_runs_and_each_of_its_files_names_the_stand_in(tmp_path, monkeypatch):
    install_fake_compute_sanitizer(tmp_path, monkeypatch)
    folder, variables = tmp_path / "results", {"PYTHON": sys.executable, "WORKERS": "1"}
    steps = "doctor", "cupy", "validate", "crosscheck", "compute-sanitizer"
    first = run_job(folder, *steps, SELECT="divide --dtype float32", FAKE="launch", **variables)
    ran = run_job(folder, "bench", SELECT="add --dtype float32 --shape 8x8", **variables)
    assert (first.status, ran.status) == (0, 0)
    assert ran.verdicts == dict.fromkeys([*steps, "bench"], "passed")
    assert sorted(path.name for path in folder.iterdir()) == FILES
    assert NAME in ran.summary
    assert re.search(r"\n  \d+ passed, 2 skipped in ", ran.summary)

    saved = {Path(name).stem: json.loads(e) for name, e in ran.packed.items() if ".json" in name}
    devices = [saved[name]["device"] for name in ("bench", "crosscheck")]
    devices += [saved[name]["devices"]["cuda:0"] for name in ("validate", "tests")]
    assert all(NAME in device for device in devices)
    assert saved["bench"]["cases"][0]["times"]["beside"].keys() == {"copy"}


def test_validate_passes_operators_of_several_kinds(command):
    result = command("validate", "softmax", "sum", "take", "matmul", "--dtype", "float16")
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"on cuda:0 ({NAME}" in result.stdout


def test_validate_blames_a_late_fault_on_its_own_case_and_goes_on(command, tmp_path):
    result = command("validate", *LOAD, *cases(3, FAULTS, 30), "--json=run.json")
    results = json.loads((tmp_path / "run.json").read_text())["results"]
    assert [each["verdict"] for each in results] == ["passed", "failed", "passed"]
    assert (result.returncode, result.stderr, results[1]["cause"]) == (1, "", "fault")
    assert "cudaErrorIllegalAddress" in results[1]["message"]


@pytest.mark.parametrize(("reference", "status"), [("numpy:negative", 0), ("numpy:abs", 1)])
def test_check_tells_right_from_wrong(reference, status, command):
    result = command("check", Path(__file__).with_name("negate.cu"), "--reference", reference)
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    assert " cases on cuda:0" in result.stdout


def test_bench_times_the_hosts_calls(python):
    script = """from gpuops.bench import measuring, timing
from gpuops.cli.bench import get_device, open_gpu
timing._HOST_CALLS = 2
print(*measuring.time_host(get_device(), open_gpu(get_device())))"""
    result = python("-c", script)
    assert (result.stdout, result.stderr) == ("RawKernel plan.run ops.add\n", "")


def test_bench_ends_at_a_case_that_hangs_and_its_file_names_it(command, tmp_path):
    result = command("bench", "hanging", *LOAD, "--timeout=3", "--json=bench.json")
    saved = json.loads((tmp_path / "bench.json").read_text())
    assert (result.returncode, saved["is_complete"]) == (1, False)
    (case,) = saved["cases"]
    assert (case["name"], case["times"]) == ("hanging/int32/contiguous", None)
    assert case["verdict"] != "passed"


def test_crosscheck_loses_only_the_cases_that_fault_crash_or_hang(command):
    chosen = cases(3, FAULTS, CRASHES, HANGS, 30, 31)
    result = command("crosscheck", *LOAD, *chosen, "--timeout=10")
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.endswith("3 identical, 0 explained, 1 unexplained, 2 could not run\n")
    for size, words in [
        (FAULTS, "only the GPU faults: cudaErrorIllegalAddress"),
        (CRASHES, "its worker died: signal 6"),
        (HANGS, "it ran past the time limit of 10 s"),
    ]:
        assert f"/{size}/contiguous/typical\n  {words}" in result.stdout


def test_crosscheck_saves_as_results_come_and_can_be_interrupted_while_a_case_hangs(tmp_path):
    record, other = tmp_path / "record.json", "--case=divide/float32/*/special"
    words = *LOAD, *cases(HANGS), other, "-n2", "--save", record
    command = [sys.executable, "-m", "gpuops", "crosscheck", *words]
    # A shell's background job ignores SIGINT, and hands that down.
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, text=True, **heeding
    ) as process:
        while not record.exists() and process.poll() is None:
            time.sleep(0.05)
        entries = json.loads(record.read_text())["entries"]
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate()  # it ends only once the hung worker has
    assert entries[0]["id"].startswith("divide/")
    assert (process.returncode, "stopped early" in stdout) == (130, True)


def test_a_tensor_map_goes_through_the_driver(python):
    tests = f"{ROOT}/tests/emulator/async_units/test_tensor_copies.py"
    result = python("-m", "pytest", tests, "-k", "nan or layout", GPUOPS_DEVICE="cuda")
    assert re.search(r"\b7 passed, \d+ deselected", result.stdout), result.stdout
