"""A long row's cumulative sum, in one pass."""

import numpy as np
import pytest

import gpuops
from gpuops import ops
from gpuops.core.kernel import recording
from gpuops.emulator.options import launching
from gpuops.emulator.schedules import Schedule
from gpuops.engines import scan
from gpuops.numerics.dtypes import bits
from tests.helpers import on_device

TILE = 4096  # of dense float32


def test_only_one_launch_gets_the_input():
    x = on_device(np.ones(3 * TILE + 1, np.float32))
    with recording() as launches:
        ops.cumulative_sum(x)
    assert [any(given is x for given in each.arguments) for each in launches] == [True, False]


def test_rows_of_two_levels_give_the_same_bits_in_any_order(make_tensor):
    x = make_tensor((2, 33 * TILE + 4), "float32", fill=gpuops.normal())
    first = ops.cumulative_sum(x).get()
    assert np.abs(first - x.host.astype(float).cumsum(1)).max() < 1e-3
    with launching(schedule=Schedule(blocks=7, warps="reversed", lanes="reversed")):
        assert np.array_equal(bits(ops.cumulative_sum(x).get()), bits(first))


def test_a_tree_of_three_levels_in_place():
    """The tiles of a strided row are half as long."""
    values = np.random.default_rng(0).integers(-3, 4, 1058 * TILE // 2 + 1).astype("f4")
    x = gpuops.Tensor((values.size - 1,), "float32")
    x._place((whole := on_device(values))._memory, 4, (4,))
    assert scan.plan_scan(x, x, 0).segments > 32 * 33
    ops.cumulative_sum(x, out=x)
    assert np.array_equal(whole.get()[1:], values[1:].cumsum())


@pytest.mark.parametrize("value", [-0.0, np.inf])
def test_signed_zeros_and_infinities_pass_through_the_tree(value):
    x = np.full(3 * TILE, value, np.float32)
    assert np.array_equal(bits(ops.cumulative_sum(x)), bits(x))
