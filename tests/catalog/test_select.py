"""Selection, written as a user would write it."""

import numpy as np
import pytest

import gpuops
from gpuops import ops


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_a_condition_of_the_same_rank(make_tensor, assert_matches, dtype):
    cond = make_tensor((7, 33), "bool", fill=gpuops.booleans())
    x = make_tensor((7, 33), dtype, fill=gpuops.random_bits())
    y = make_tensor((7, 33), dtype, fill=gpuops.random_bits())
    out = make_tensor((7, 33), dtype)
    ops.select(cond, x, y, out=out)
    assert_matches(out, np.where(cond.host, x.host, y.host), bitwise=True)


def test_a_condition_of_rank_1_picks_slices_along_axis_0(make_tensor, assert_matches):
    cond = make_tensor((4,), "uint8", fill=[0, 1, 128, 0])
    x = make_tensor((4, 4), "float32", fill=gpuops.normal())
    y = make_tensor((4, 4), "float32", fill=gpuops.normal())
    out = make_tensor((4, 4), "float32")
    ops.select(cond, x, y, out=out)
    assert_matches(out, [y.host[0], x.host[1], x.host[2], y.host[3]])
