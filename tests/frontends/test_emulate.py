"""`pytest --gpuops-emulate`."""

import re

import pytest

TESTS = """
import contextlib, pytest
import gpuops
from tests.frontends.kernels import *

def test_right(): right()
def test_raised(): overrun()
def test_caught():
    with contextlib.suppress(Exception): race()
@pytest.mark.xfail
def test_expected_to_fail(): overrun()
def test_after(): right()
def test_nothing(): pass
def test_a_check_judges_its_own_faults():
    fill = gpuops.Kernel(SOURCE, "fill")
    launch = lambda x, y: fill((1,), (5,), (y,))
    assert not gpuops.check(launch, abs, signature="x: f32[4] -> f32[4]").ok
"""


@pytest.fixture
def emulate(python, tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    return lambda *flags: python(
        "-m",
        "pytest",
        "-p",
        "gpuops.pytest_plugin",
        "--gpuops-emulate",
        *flags,
        GPUOPS_DEVICE="cpu",
    )


def test_a_fault_fails_its_own_test_and_no_other(emulate):
    result = emulate("-n", "2", "-k", "not judges")
    failed = set(re.findall(r"^FAILED test_mine.py::test_(\w+)", result.stdout, re.MULTILINE))
    assert failed == {"raised", "caught", "expected_to_fail"}
    assert "kernels run on the CPU device" in result.stdout.partition("FAILURES")[0]
    assert result.stdout.endswith("gpuops: 5 launches checked on the CPU device, 2 faults\n")
    assert result.returncode == 1


def test_passing_tests_that_launch_nothing_are_not_green(emulate):
    result = emulate("-k", "nothing")
    assert result.returncode == 3
    assert "no kernel was launched" in result.stdout.splitlines()[-1]
    assert emulate("--collect-only").returncode == 0


def test_a_waiver_in_the_ini_file_reaches_the_workers(emulate, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\ngpuops_waive = count:race: counts may be lost")
    result = emulate("-n", "1", "-k", "caught or judges")
    assert result.returncode == 0, result.stdout
    assert result.stdout.endswith("no faults, 1 waived\n")
