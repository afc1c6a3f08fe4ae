"""The comparison with racecheck and synccheck. Our verdicts are real, and theirs are a fake's."""

import re
import runpy

import pytest

from gpuops.compiler.program import Source
from tests.conftest import ROOT
from tests.gpu_job.running import install_fake_compute_sanitizer
from tests.helpers import builds_for_sm_90

KERNELS = (ROOT / ".ci" / "sanitizer_kernels.cu").read_text()
NAMES = re.findall(r"^KERNEL\((\w+)\)", KERNELS, re.MULTILINE)


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    install_fake_compute_sanitizer(tmp_path, monkeypatch)

    def run(manner=""):
        monkeypatch.setenv("FAKE", manner)
        script = runpy.run_path(ROOT / ".ci" / "compare_sanitizers.py")
        return script["compare"](tmp_path / "out"), capsys.readouterr().out.splitlines()

    return run


def test_we_find_each_fault_and_pass_each_mended_twin(compare, tmp_path):
    status, (*rows, total) = compare()
    assert (status, total) == (0, "the verdicts agree on 12 of 12 kernels")
    ours = {row.split()[0]: row.split()[2] for row in rows}
    assert ours == {name: "clean" if name.endswith("_mended") else "faulty" for name in NAMES}
    assert len(list((tmp_path / "out").iterdir())) == len(NAMES)
    assert builds_for_sm_90(Source(KERNELS))


@pytest.mark.parametrize("kernel", ["warp_in_lockstep", "shuffle_mask"])
def test_a_difference_fails_and_is_named(kernel, compare):
    status, lines = compare(f"miss {kernel}")
    assert (status, [line.split()[0] for line in lines if "DIFFERENT" in line]) == (1, [kernel])


def test_no_errors_in_a_kernel_that_never_ran_is_no_verdict(compare):
    status, lines = compare("run nothing")
    assert (status, sum("no verdict" in line for line in lines)) == (1, len(NAMES) // 2)


def test_a_tool_that_refuses_the_gpu_or_is_missing_is_a_skip(compare, monkeypatch):
    assert compare("refuse") == (77, ["compute-sanitizer refuses this GPU: Device not supported"])
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("CUDA_HOME", "/nowhere")
    assert compare() == (77, ["compute-sanitizer is not installed"])
