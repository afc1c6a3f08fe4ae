import contextlib
import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys

import pytest

import gpuops

ONE_CASE = "exp/float32/256x16/contiguous/uniform_-10_10"


@pytest.fixture
def run(python):
    return lambda *arguments, **variables: python("-m", "gpuops", *arguments, **variables)


@pytest.fixture
def faulty(tmp_path):
    """A user's file of operators, by a path that needs quoting."""
    path = tmp_path / "my ops.py"
    path.write_text(
        "import gpuops\nfrom tests.validation.faulty_operators import BODIES, declare\n"
        "for name in BODIES:\n    gpuops.register(declare(name))\n"
    )
    return "--load", path.name, "--device", "cpu"


def test_validate_names_the_device_and_sums_up_by_operator_and_dtype(run, gpuops_device):
    result = run("validate", "ex?")
    assert (result.returncode, result.stderr) == (0, "")
    assert f"on {gpuops_device.name} (" in result.stdout
    assert re.search(r"exp +float32.* \d+ +passed +\d ULP, tolerance 2", result.stdout)
    total = re.search(r"seed 0, quick tier, (\d+) cases", result.stdout)[1]
    assert f"{total} passed, 0 failed" in result.stdout
    assert "\x1b" not in result.stdout


def test_a_failure_gives_a_command_that_reruns_exactly_that_case(run, faulty, tmp_path):
    first = run("validate", "wrong_value", "right", "--seed", "random", *faulty)
    assert first.returncode == 1
    assert re.search(r"right +float32 +\d+ +passed", first.stdout)
    (report, command) = re.search(
        r"(FAILED .*?)  rerun: ([^\n]*)", first.stdout, re.DOTALL
    ).groups()
    assert all(each in report for each in ("x[250, 0]", "expected", "actual", "error", "tolerance"))
    again = subprocess.run(shlex.split(command), cwd=tmp_path, capture_output=True, text=True)
    assert again.returncode == 1
    assert report in again.stdout
    assert "0 passed, 1 failed" in again.stdout


def test_a_wrong_kernel_fails_under_python_o(python, faulty):
    result = python("-O", "-m", "gpuops", "validate", "missed_tail", *faulty, "-n0")
    assert result.returncode == 1
    assert "were never written" in result.stdout


def test_what_the_device_cannot_run_is_neither_a_pass_nor_a_wrong_kernel(run, faulty):
    result = run("validate", "unsupported", *faulty, "-n0")
    assert result.returncode == 3
    assert "could not run" in result.stdout
    assert "pmevent is not supported" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["validate", "devide"], 2, "did you mean 'divide'"),
        (["validate", "exp", "z*"], 2, "no operator matches 'z*'"),
        (["validate", "--case", ONE_CASE + "0"], 2, f"did you mean '{ONE_CASE}'"),
        (["validate", "--tier", "ful"], 2, "did you mean 'full'"),
        (["validate", "--seed", "-1"], 2, "the seed must be"),
        (["validate", "--seed", ""], 2, "the seed must be"),
        (["validate", "--device", "gpu"], 2, "the device must be"),
        (["validate", "--load", "missing.py"], 2, "cannot load missing.py"),
        (["validate", "--shard", "3/2"], 2, "the shard must be I/N"),
        (["validate", "--json", "/dev/null/run.json"], 2, "cannot write /dev/null/run.json"),
        (["validate", "--device", "cuda"], 3, "needs a GPU"),
        (["describe", "selct"], 2, "did you mean 'select'"),
        (["list", "z*"], 2, "no operator matches"),
    ],
)
def test_errors_get_one_line_and_their_status(run, arguments, status, message):
    result = run(*arguments, CUDA_VISIBLE_DEVICES="", GPUOPS_DEVICE="cpu")
    assert result.returncode == status
    (line,) = result.stderr.splitlines()
    assert message in line


def test_validate_inherits_nothing_from_the_users_pytest(run, tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit('conftest was read')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --bogus")
    before = set(tmp_path.iterdir())
    result = run("validate", "--case", ONE_CASE, PYTEST_ADDOPTS="-k nothing", PYTEST_PLUGINS="none")
    assert result.returncode == 0
    assert "1 passed" in result.stdout
    assert set(tmp_path.iterdir()) == before


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_is_no_pass(tmp_path):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "gpuops", "validate", "add", "--tier", "full"]
    command += ["--json", tmp_path / "run.json"]
    process = subprocess.Popen(
        command,
        stdout=writer,
        env=os.environ | {"TERM": "xterm"},
        # A shell's background job ignores SIGINT, and hands that down.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(writer)
    with os.fdopen(reader, "rb", buffering=0) as terminal:
        seen = b""
        while not re.search(rb"add float16.*\d/\d+", seen):
            seen += terminal.read(4096)
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # which is how a terminal ends
            terminal.read()
        assert process.wait(60) == 130
    report = json.loads((tmp_path / "run.json").read_text())
    assert (report["is_complete"], report["stopped_by"]) == (False, "interrupted")
    assert 0 < len(report["results"]) < report["expected"]


def test_list_and_describe(run):
    listed = run("list").stdout.splitlines()
    assert [line.split()[0] for line in listed[2:] if line[0] != " "] == gpuops.operators()
    described = run("describe", "cos_sim").stdout
    assert "scale: float, default 1.0; must be above 0; must be finite" in described
    assert "float32: 2 ULP (NVIDIA's bound for expf)" in run("describe", "exp").stdout
    assert "shape: whole numbers on the host" in run("describe", "reshape").stdout


def test_users_text_is_printed_as_it_is(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gpuops\ngpuops.register(gpuops.Elementwise('mine', 'x', inputs=['x'],"
        "dtypes=['int8'], reference=lambda x: x, tolerance=gpuops.Tolerance(), doc='[/b] :100:'))"
    )
    assert "[/b] :100:" in run("list", "--load", "mine").stdout
    assert "[/b] :100:" in run("describe", "mine", "--load", "mine").stdout


def test_doctor_prints_versions_and_runs_a_kernel(run, gpuops_device):
    result = run("doctor")
    assert result.returncode == 0
    for pattern in (
        r"NVRTC +1\d\.",
        r"numpy 2\.",
        f"device +{gpuops_device.name}",
        "kernel .* passed",
    ):
        assert re.search(pattern, result.stdout)


@pytest.mark.parametrize(
    ("variables", "status", "advice"),
    [
        ({"GPUOPS_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}, 3, "choose the device cpu"),
        ({"GPUOPS_NVRTC": "11"}, 3, "names no installed NVRTC"),
        ({"GPUOPS_CACHE_DIR": "/dev/null/cache"}, 0, "not writable"),
    ],
)
def test_doctor_says_how_to_mend_what_is_wrong(run, variables, status, advice):
    result = run("doctor", **variables)
    assert result.returncode == status
    assert advice in result.stdout
