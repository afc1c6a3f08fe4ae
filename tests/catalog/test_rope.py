import mpmath
import numpy as np
import pytest

import gpuops
from gpuops import ops
from gpuops.numerics.dtypes import INTEGERS, integer_range


def exactly(x, position, base):
    half = len(x) // 2
    with mpmath.workprec(200):
        turned = [
            mpmath.mpc(x[i], x[half + i]) * mpmath.expj(position * base ** -(mpmath.mpf(i) / half))
            for i in range(half)
        ]
    return [float(z.real) for z in turned] + [float(z.imag) for z in turned]


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 4e-7), ("float64", 2e-11)])
@pytest.mark.parametrize("base", [10_000, 500_000, 0.9])
def test_far_positions_keep_their_digits(dtype, atol, base, assert_matches):
    positions = np.array([0, 1, -7, 100_000, 131_071, 1_000_003, 2**24 + 1])
    x = gpuops.uniform(-1, 1).sample((7, 24), dtype)
    exact = [exactly(row, p, base) for row, p in zip(x.tolist(), positions.tolist(), strict=True)]
    op = gpuops.create("rope", base=base)
    for compute in (op, op.reference):
        assert_matches(compute(x, positions), exact, atol=atol)


def test_position_0_changes_nothing(assert_matches):
    x = gpuops.log_uniform().sample((3, 64), "float32")
    assert_matches(ops.rope(x, 0), x, ulp=0)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_positions_of_every_dtype_mean_the_same(dtype, assert_matches):
    lowest, highest = integer_range(dtype)
    positions, x = (
        np.array([max(lowest, -(2**40)), min(highest, 2**40)]),
        np.ones((2, 4), "float32"),
    )
    assert_matches(ops.rope(x, positions.astype(dtype)), ops.rope(x, positions), ulp=0)
