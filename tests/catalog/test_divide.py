"""Division, written as a user would write it."""

import numpy as np
import pytest

import gpuops
from gpuops import ops

ONE_TO_FIVE = gpuops.uniform(1, 5)


def test_divide(make_tensor, assert_matches):
    a = make_tensor((4, 1), "float32", fill=gpuops.uniform(1, 5))
    b = make_tensor((1, 5), "float32", fill=gpuops.uniform(1, 5))
    out = make_tensor((4, 5), "float32")
    ops.divide(a, b, out=out)
    assert_matches(out, a.host / b.host, ulp=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("layout", ["contiguous", "offset", "padded", "transposed", "reversed"])
def test_equal_shapes(make_tensor, assert_matches, layout, dtype):
    a = make_tensor((27, 13), dtype, fill=ONE_TO_FIVE, layout=layout)
    b = make_tensor((27, 13), dtype, fill=ONE_TO_FIVE)
    out = make_tensor((27, 13), dtype, layout=layout)
    ops.divide(a, b, out=out)
    assert_matches(out, a.host / b.host, ulp=0)


@pytest.mark.parametrize("fill", [gpuops.log_uniform(), gpuops.special_values()], ids=str)
def test_the_full_range(make_tensor, assert_matches, fill):
    a = make_tensor((5000,), "float32", fill=fill)
    b = make_tensor((5000,), "float32", fill=fill)
    with np.errstate(all="ignore"):
        expected = a.host / b.host
    assert_matches(ops.divide(a, b), expected, ulp=0)


def test_in_place(make_tensor, assert_matches):
    a = make_tensor((1000,), "float32", fill=ONE_TO_FIVE)
    ops.divide(a, 3, out=a)
    assert_matches(a, a.host / 3, ulp=0)
