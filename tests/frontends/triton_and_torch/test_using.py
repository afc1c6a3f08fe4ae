"""`validate --using` and `like=`, on PyTorch's tensors."""

from pathlib import Path

import pytest

import gpuops
from tests.frontends.triton_and_torch.triton_kernels import softmax
from tests.promises.running import validate

CASES = ["square/float32/*", "abs/float32/*special", "negative/float32/*special"]
CASES += ["astype/float32/*/dtype=float64", "var/float32/256x16/*/spikes/*"]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    flags = "--using", Path(__file__).with_name("using_functions.py"), "--arrays", "torch"
    return validate(tmp_path_factory.mktemp("using"), *flags, *(f"--case={id}" for id in CASES))


def test_a_triton_kernel_runs_sanitized(outcome):
    assert not outcome.failures("square")
    (fault,) = outcome.failures("abs").values()
    assert fault["cause"] == "fault"
    assert "tl.load(x + i, mask=i < loaded)" in fault["message"]


def test_pytorchs_own_functions_get_its_dtypes_and_are_not_called_sanitized(outcome):
    assert not outcome.failures("astype") | outcome.failures("var")
    assert "no kernel ran on the CPU device for astype, var, so nothing" in outcome.stdout
    assert "negative strides, which PyTorch lacks" in outcome.stdout


def test_a_changed_input_fails(outcome):
    (failure,) = outcome.failures("negative").values()
    assert "the input x was changed" in failure["message"]


def test_like_needs_no_reference_of_pytorchs():
    report = gpuops.check(softmax, like="softmax", arrays="torch", where="R == 2, 9 <= C <= 15")
    assert report.ok, report
