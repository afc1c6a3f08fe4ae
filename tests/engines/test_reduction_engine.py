"""Each element is taken once in any layout, and the plans keep to what the tolerances assume."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuops
from gpuops import Tensor, create, ops
from gpuops.catalog.common import whole_numbers
from gpuops.core.kernel import recording
from gpuops.core.walk import Operand
from gpuops.emulator.options import sanitizing
from gpuops.engines import scan, stages
from gpuops.engines.reduction import stages_for
from gpuops.engines.summation import bind_sum_of_rows
from gpuops.harness.guarded import GuardedTensor
from gpuops.harness.layouts import LAYOUTS, as_stored
from tests.helpers import on_device

SHAPES = st.lists(st.sampled_from([1, 2, 3, 4, 8, 21, 132]), min_size=1, max_size=5).filter(
    lambda shape: math.prod(shape) < 50_000
)
EXTENTS = st.builds(lambda bits, more: (1 << bits) + more, st.integers(0, 18), st.integers(0, 9))


def laid_out(shape, layout, device):
    rng = np.random.default_rng(0)
    values = as_stored(rng.integers(-99, 99, shape).astype("f4"), layout)
    return values, GuardedTensor(values, layout=layout, device=device, rng=rng)


@given(data=st.data(), shape=SHAPES, layout=st.sampled_from(list(LAYOUTS)))
def test_any_axes_of_any_layout(data, shape, layout):
    values, x = laid_out(shape, layout, Tensor((), "f4").device)
    axis = st.integers(0, len(shape) - 1)
    axes, one = tuple(data.draw(st.sets(axis))), data.draw(axis)
    with sanitizing():
        assert np.array_equal(ops.sum(x, axis=axes).get(), values.sum(axes))
        assert np.array_equal(ops.cumulative_sum(x, axis=one).get(), values.cumsum(one))
        assert np.array_equal(ops.argmax(x, axis=one).get(), values.argmax(one))
        assert ops.argmin(x).get() == values.argmin()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [35, 304])
def test_every_position_can_win(dtype, axis, length):
    assert ops.argmax(np.eye(length, dtype=dtype), axis=axis).tolist() == list(range(length))


@pytest.mark.parametrize("layout", ["sliced", "transposed", "reversed", "offset", "padded"])
@pytest.mark.parametrize("length", [5, 300])
def test_vectors_of_columns_go_to_an_output_of_any_layout(layout, length, make_tensor):
    x = make_tensor((length, 3, 8), "float32", fill=whole_numbers(-99, 99))
    sums, scanned = (make_tensor(each, "float32", layout=layout) for each in (x.shape[1:], x.shape))
    assert np.array_equal(ops.sum(x, axis=0, out=sums).get(), x.host.sum(0))
    assert np.array_equal(ops.cumulative_sum(x, axis=0, out=scanned).get(), x.host.cumsum(0))


def test_three_stages():
    values = np.random.default_rng(0).integers(-9, 9, (150_000, 3)).astype("f4")
    with recording() as launches:
        assert np.array_equal(ops.sum(values, axis=0), values.sum(0))
    assert len(launches) == 3


def test_partial_sums_go_to_an_output_whose_eight_axes_do_not_merge():
    shape, device = (2,) * 8, Tensor((), "f4").device
    rows = np.random.default_rng(0).integers(-9, 9, (300, 256)).astype("f4")
    _, out = laid_out(shape, "transposed", device)
    bind_sum_of_rows(on_device(rows), Operand.broadcast(out, 8), shape)()
    assert np.array_equal(out.get(), rows.sum(0).reshape(shape))


@given(EXTENTS, EXTENTS, st.integers(0, 1), st.sampled_from(["f2", "f4", "f8"]))
def test_no_plan_is_deeper_than_the_tolerances_allow(rows, columns, axis, dtype):
    x, depth = Tensor((rows, columns), dtype), 0
    length, lanes = x.shape[axis], 16 // x.itemsize
    for stage in stages_for(x, [axis], (1, 1), is_ordered=False):
        in_a_load = lanes if stage.path == "rows" else 1
        loads = math.ceil(stage.length / in_a_load / stage.team / stage.slices)
        in_the_team = stage.team - 1 if stage.path == "columns" else math.log2(stage.team)
        depth += min(loads * in_a_load + 2 * (in_a_load - 1) + in_the_team, stage.length)
    assert min(depth, length - 1) <= stages.merge_depth(length)

    plan = scan.plan_scan(x, x, axis)
    if plan.tiles == "row":  # a pack, two teams, a warp's packs, the joins, and the tree's levels
        depth = plan.lanes + 2 * 5 + 8 + 5 + 7 * math.ceil(math.log(plan.segments + 1, 32))
    elif plan.tiles == "column":  # a thread's packs twice, a warp, the warps, and the same
        depth = 2 * 8 + 5 + 7 + 3 + 9 * math.ceil(math.log(plan.segments + 1, 8))
    else:
        in_a_pack = plan.step // plan.team
        depth = 2 * in_a_pack + math.log2(plan.team) + math.ceil(length / plan.step) + 2
    assert min(depth, length - 1) <= scan.scan_depth(length)


@pytest.mark.parametrize("name", ["sum", "cumulative_sum"])
@pytest.mark.parametrize("shape", [(2**38,), (2**38, 1), (2**37, 2), (2**19, 2**19), (3, 2**36)])
@pytest.mark.parametrize("axis", [0, -1])
def test_the_largest_tensors_fit_a_grid(name, shape, axis):
    with recording() as launches:
        create(name, axis=axis).configure(Tensor(shape, "float32"))
    assert launches[0].name.endswith("64")
    assert all(each.grid[0] < 2**31 for each in launches)


@pytest.mark.parametrize("shape", [(1 << 26,), (4, 1 << 24), (1 << 19, 128), (8192, 8192)])
@pytest.mark.parametrize("axis", [0, -1])
def test_a_large_sum_has_blocks_for_every_multiprocessor(shape, axis):
    with recording() as launches:
        gpuops.create("sum", axis=axis).configure(Tensor(shape, "float32"))
    assert launches[0].grid[0] * math.prod(launches[0].block) >= 132 * 1024
