"""`gpuops check` and the fixture. The command runs in this process, which saves starting one."""

import re
import sys

import pytest

from gpuops.cli import main
from tests.checker.test_faults import FOLDER


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpuops", "check", "--device=cpu", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_finding_is_saved_and_replayed(run, tmp_path):
    common = [FOLDER / "multiply_f16.cu", "--reference", "numpy:multiply"]
    status, out, _ = run(*common, "-DBUG", "--save", "found")
    assert status == 1
    assert "float16, float16 -> float16, flat" in out
    path = re.search(r"Saved for replay in (.*)", out)[1]
    assert run(*common, "-DBUG", "--replay", path)[0] == 1
    status, out, _ = run(*common, "--replay", path)
    assert status == 0
    assert "0 failures and 0 warnings from 1 case on cpu" in out


def test_a_file_as_people_save_it_with_a_reference_of_their_own(run, tmp_path):
    folder = tmp_path / "my kernels é"
    folder.mkdir()
    (folder / "types.cuh").write_text("#include <cstdint>\ntypedef std::int16_t item;\n")
    (folder / "two.cu").write_bytes(
        """\ufeff// größte Zahl\n#include "types.cuh"
        __global__ void other() {}
        __global__ void ends(const item* x, item* first, bool* same, int rows, unsigned cols) {
            const item* row = x + size_t(blockIdx.x) * cols;
            if (!threadIdx.x) first[blockIdx.x] = *row, same[blockIdx.x] = *row == row[cols - 1];
        }""".replace("\n", "\r\n").encode()
    )
    (folder / "ref.py").write_text("def ends(x):\n    return x[:, 0], x[:, 0] == x[:, -1]\n")
    arguments = [folder / "two.cu", "--reference", f"{folder}/ref.py:ends", "--threads=1"]
    status, out, _ = run(*arguments, "--kernel", "ends")
    assert status == 0, out
    assert "int16 -> int16, bool, rows" in out
    for extra in ([], ["--kernel", "start"]):
        status, _, error = run(*arguments, *extra)
        assert status == 2
        assert "other" in error
        assert "ends" in error


def test_dtypes_may_be_given_and_options_reach_the_check(run, tmp_path):
    (tmp_path / "k.cu").write_text(
        "__global__ void k(void* x, void* out, size_t n) {"
        "  size_t i = blockIdx.x * size_t(256) + threadIdx.x;"
        "  if (i < n) ((float*)out)[i] = fmaxf(((float*)x)[i], -2); }"
    )
    arguments = ["k.cu", "--reference", "numpy:positive"]
    assert "give --dtype" in run(*arguments)[2]
    assert run(*arguments, "--dtype=float32")[0] == 1
    assert run(*arguments, "--dtype=float32", "--domain=-2,inf", "--inplace")[0] == 0


@pytest.mark.parametrize(
    ("source", "arguments", "status", "message"),
    [
        (None, [], 2, "k.cu"),
        ("float* x, float* y, float a, int n) {}", [], 2, "not of the form"),
        ("float* x, float* y, int n) { oops; }", [], 1, "does not compile"),
        ('float* x, float* y, int n) { asm volatile("pmevent 1;"); }', [], 3, "pmevent"),
        ("float* x, float* y, int n) {}", ["--reference=abs"], 2, "MODULE:FUNCTION"),
        ("float* x, float* y, int n) {}", ["--reference=numpy:abz"], 2, "did you mean 'abs'"),
        ("float* x, float* y, int n) {}", ["--reference=nowhere:f"], 2, "cannot load nowhere"),
        ("float* x, float* y, int n) {}", ["--reference=numpy:add"], 2, "reference raised"),
        ("float* x, float* y, int n) {}", ["--domain=1"], 2, "LOW,HIGH"),
        ("float* x, float* y, int n) {}", ["--dtype=f4"] * 3, 2, "once for each of the 2"),
    ],
)
def test_errors_have_their_status(source, arguments, status, message, run, tmp_path):
    if source:
        (tmp_path / "k.cu").write_text(f"__global__ void k({source}")
    found, out, error = run("k.cu", "--reference=numpy:abs", *arguments)
    assert (found, out) == (status, "")
    assert message in error


def test_the_fixture_fails_a_test_with_the_report(pytester):
    pytester.makepyfile(
        """import numpy as np
from tests.checker.harness import flat
def test_right(check_kernel): check_kernel(flat("-x"), np.negative)
def test_wrong(check_kernel): check_kernel(flat("0 - x"), np.negative)"""
    )
    result = pytester.runpytest_subprocess("-p", "gpuops.pytest_plugin", "--gpuops-seed=5")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*FAILED signed-zero*", "*1 failure * seed 5", "*rerun: pytest *"])
