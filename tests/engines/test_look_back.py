"""A long row's or column's cumulative sum, in one pass."""

import numpy as np
import pytest

import gpuops
from gpuops import ops
from gpuops.bench.counts import counting
from gpuops.emulator.options import launching, sanitizing
from gpuops.emulator.schedules import Schedule
from gpuops.engines import scan
from gpuops.numerics.dtypes import bits
from tests.helpers import on_device

TILE = 4096  # of dense float32


@pytest.mark.parametrize("shape", [(3 * TILE + 1,), (300, 132), (600, 35)])
def test_the_input_is_read_once(shape):
    x = gpuops.Tensor(shape, "float32", device="cpu").allocate()
    x.set(1)
    with counting() as counts:
        ops.cumulative_sum(x, axis=0)
    assert (len(counts.launches), counts.reads(x)) == (2, 1)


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


@pytest.mark.parametrize("columns", [2, 4, 12, 35, 68])
def test_columns_in_a_tree_of_three_levels_in_place(columns):
    """A block takes 2, 1, 4, 32 and 32 of them or of their vectors, and the last has some spare."""
    tile = scan.plan_scan(*[gpuops.Tensor((10**6, columns), "float32")] * 2, 0).segment
    values = np.random.default_rng(0).integers(-3, 4, (74 * tile + 3, columns)).astype("f4")
    x = on_device(values)
    with sanitizing():
        ops.cumulative_sum(x, axis=0, out=x)
    assert np.array_equal(x.get(), values.cumsum(0))


def test_columns_give_the_same_bits_in_any_order(make_tensor):
    x = make_tensor((3, 700, 48), "float32", fill=gpuops.normal())
    first = ops.cumulative_sum(x, axis=1).get()
    assert np.abs(first - x.host.astype(float).cumsum(1)).max() < 1e-4
    with launching(schedule=Schedule(blocks=7, warps="reversed", lanes="reversed")):
        assert np.array_equal(bits(ops.cumulative_sum(x, axis=1).get()), bits(first))


@pytest.mark.parametrize("shape", [(3 * TILE,), (3 * TILE, 4)])
@pytest.mark.parametrize("value", [-0.0, np.inf])
def test_signed_zeros_and_infinities_pass_through_the_tree(value, shape):
    x = np.full(shape, value, np.float32)
    assert np.array_equal(bits(ops.cumulative_sum(x, axis=0)), bits(x))
