"""What `check` makes of kernels whose threads depend on one another's order."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from tests.checker.harness import check, kinds

SOURCE = Path(__file__).with_name("ordering_kernels.cu")


def check_last_block_sum(*options, **arguments):
    kernel = gpuops.Kernel.from_file(SOURCE, "last_block_sum", options)

    def launch(x, out):
        parts, done = gpuops.empty((4,), "int32"), gpuops.zeros((1,), "uint32")
        kernel((4,), (1,), (x, out, parts, done, np.int32(x.size)))

    signature, where = "x: i32[N] -> i32[()]", "N <= 300, 0 <= x < 100"
    return check(launch, np.sum, signature=signature, where=where, **arguments)


@pytest.mark.parametrize("strict", [False, True])
def test_a_release_with_no_acquire_is_an_assumption(strict, tmp_path):
    report = check_last_block_sum(strict=strict, save=tmp_path)
    assert kinds(report) == ["missing-acquire?"]
    (found,) = report.warnings
    assert "at ordering_kernels.cu:5 and ordering_kernels.cu:12, " in found.message
    assert "\n" not in found.message
    assert kinds(check_last_block_sum(replay=found.saved)) == ["missing-acquire?"]


def test_it_can_be_mended_or_declared():
    assert kinds(check_last_block_sum("-DACQUIRES")) == []
    assert kinds(check_last_block_sum(waive="missing_acquire")) == []


def test_the_check_goes_on_past_it(tmp_path):
    report = check_last_block_sum("-DWRONG_WHEN_LONG", save=tmp_path)
    assert kinds(report) == ["wrong-value", "missing-acquire?"]
    again = check_last_block_sum("-DWRONG_WHEN_LONG", replay=report.failures[0].saved)
    assert "wrong-value" in kinds(again)
