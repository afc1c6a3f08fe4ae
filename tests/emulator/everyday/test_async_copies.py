import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import sanitizing
from tests.emulator.everyday.running import blank, integers, runner

run = runner("copies.cu")
ROWS = integers(5, 32, 4, dtype="f4")


def test_a_pipeline_gets_each_stage_in_time():
    _, out = run("double_buffered", 1, 32, ROWS, blank(32), 5, 1)
    assert (out == ROWS.sum((0, 2))[::-1]).all()


def test_a_stage_that_is_read_before_its_wait_holds_nan():
    with sanitizing(False):
        _, out = run("double_buffered", 1, 32, ROWS, blank(32), 5, 2, device="cpu")
    assert np.isnan(out).all()


def test_a_short_copy_reads_only_its_bytes_and_adds_zeros():
    x, out = run("padded", 1, 4, integers(39, dtype="i1", low=1), blank(64, dtype="i1"), 39)
    assert out.tolist() == [*x, *[0] * 25]


def test_any_number_of_copies_may_be_in_flight():
    x, out = run("many", 1, 1, integers(200), blank(200, dtype="i4"), 200)
    assert (out == x[::-1]).all()


def test_a_copy_past_the_end_is_a_fault_at_its_own_line():
    with pytest.raises(gpuops.KernelFault, match=r"(?s)out-of-bounds write.*memcpy_async\(staged"):
        run("many", 1, 1, integers(201), blank(201, dtype="i4"), 201, device="cpu")
