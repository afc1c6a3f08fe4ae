import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gpuops
from gpuops import Tensor
from gpuops.core import walk
from gpuops.core.walk import Dimension, Operand, magic_divisor, merge_dimensions
from gpuops.devices.discovery import get_device
from gpuops.engines.elementwise import Formula, bind_formula, choose_variant
from gpuops.harness.fixture_state import FixtureState
from gpuops.harness.layouts import LAYOUTS
from tests.helpers import builds_for_sm_90, launch_of

ADD = gpuops.create("add")


def variant_of(plan):
    return launch_of(plan).name.rpartition("_")[2]


@pytest.mark.parametrize(
    ("shape", "strides", "merged"),
    [
        ((2, 3, 4), [(12, 4, 1), (12, 4, 1)], [(24, (1, 1))]),
        ((2, 3, 4), [(1, 2, 6), (1, 2, 6)], [(24, (1, 1))]),
        ((2, 3, 4), [(12, 4, 1), (0, 0, 1)], [(4, (1, 1)), (6, (4, 0))]),
        ((2, 1, 4), [(4, 99, 1), (-4, 7, -1)], [(8, (1, -1))]),
        ((2, 3), [(3, 1), (1, 2)], [(3, (1, 2)), (2, (3, 1))]),
        ((), [(), ()], [(1, (1, 1))]),
    ],
)
def test_dimensions_merge_on_the_host(shape, strides, merged):
    assert merge_dimensions(shape, strides) == [Dimension(*each) for each in merged]


@given(
    st.integers(1, 2**31 - 1) | st.sampled_from([1, 3, 7, 2**30, 2**30 + 1, 2**31 - 1]),
    st.integers(0, 2**31 - 1),
)
def test_multiply_and_shift_divides_exactly(divisor, n):
    multiplier, shift = magic_divisor(divisor)
    last_multiple = (2**31 - 1) // divisor * divisor
    assert 0 < multiplier < 2**32
    for each in (n, last_multiple - 1, last_multiple, 2**31 - 1):
        assert (each + (each * multiplier >> 32)) >> shift == each // divisor


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "layout", "variant"),
    [
        ((4, 5), (4, 5), "contiguous", "contiguous32"),
        ((4, 5), (4, 5), "transposed", "contiguous32"),
        ((21,), (), "contiguous", "broadcast32"),
        ((4, 8), (8,), "contiguous", "broadcast32"),
        ((4, 8), (4, 1), "contiguous", "broadcast32"),
        ((4, 5), (4, 5), "padded", "broadcast32"),
        ((4, 5), (5,), "contiguous", "strided32"),
        ((4, 8), (4, 8), "offset", "strided32"),
        ((4, 8), (4, 8), "reversed", "strided32"),
    ],
)
def test_the_fastest_path_that_alignment_allows_is_taken(
    x_shape, y_shape, layout, variant, make_tensor
):
    x, y, out = (
        make_tensor(each, "float32", layout=layout) for each in (x_shape, y_shape, x_shape)
    )
    assert variant_of(ADD.configure(x, y, out=out)) == variant


@pytest.mark.parametrize(
    ("shapes", "variant"),
    [
        ([(2**31 - 2**16,)] * 2, "contiguous32"),
        ([(2**31 - 1,)] * 2, "contiguous64"),
        ([(2**16, 1), (2**16,)], "broadcast64"),
    ],
)
def test_indices_widen_with_the_size(shapes, variant):
    assert variant_of(ADD.configure(*(Tensor(each, "int8") for each in shapes))) == variant


def test_a_few_elements_far_apart_need_wide_indices_too():
    device, stride = get_device("cpu"), 2**30 + 1
    x = Tensor((3,), "int8", device=device)
    x._place(device.allocate(2 * stride + 1), 0, (stride,))  # mapped lazily
    x._memory.bytes[::stride] = [1, 2, 3]
    plan = ADD.configure(x, x, out=Tensor((3,), "int8", device=device).allocate())
    plan.run()
    assert (variant_of(plan), plan.outputs[0].get().tolist()) == ("strided64", [2, 4, 6])


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.parametrize("index_bits", [32, 64])
@pytest.mark.parametrize("path", ["contiguous", "broadcast", "strided"])
def test_any_variant_can_be_forced_at_a_small_size(
    path, index_bits, dtype, make_tensor, assert_matches
):
    x, y = (make_tensor((4099,), dtype, fill=gpuops.uniform(-50, 50)) for _ in range(2))
    out = make_tensor((4099,), dtype)
    with walk.force(path, index_bits):
        plan = ADD.configure(x, y, out=out)
    plan.run()
    assert variant_of(plan) == f"{path}{index_bits}"
    assert_matches(out, x.host + y.host)


def test_a_variant_that_would_be_wrong_cannot_be_forced():
    small, huge = Tensor((4, 5), "float32"), Tensor((2**32,), "float32")
    with walk.force(path="broadcast"), pytest.raises(gpuops.UsageError, match="broadcast path"):
        ADD.configure(small, Tensor((5,), "float32"))
    with walk.force(index_bits=32), pytest.raises(gpuops.UsageError, match="32-bit"):
        ADD.configure(huge, huge)


def access_widths(ptx, opcode):
    found = re.findall(rf"\b{opcode}\.global\S*?(?:\.v(\d))?\.[a-z](\d+)\s", ptx)
    return [int(count or 1) * int(bits) // 8 for count, bits in found]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("y_shape", [(64, 32), (32,), (64, 1)], ids=["contiguous", "row", "column"])
def test_contiguous_and_broadcast_kernels_move_16_bytes_at_a_time(y_shape, dtype):
    launch = launch_of(ADD.configure(Tensor((64, 32), dtype), Tensor(y_shape, dtype)))
    (ptx,) = (e for e in launch.module.program.ptx.split(".entry ") if e.startswith(launch.name))
    loads, stores, size = (
        access_widths(ptx, "ld"),
        access_widths(ptx, "st"),
        np.dtype(dtype).itemsize,
    )
    assert loads.count(16) == 2 * stores.count(16) > 0
    assert set(loads) == set(stores) == {16, size}  # single elements serve tails and repeats
    assert ".local" not in ptx
    assert not re.search(r"\b(div|rem)\.[us]", ptx)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
@pytest.mark.parametrize("shift", [0, 8], ids=["aligned", "aligned_to_its_vectors_only"])
def test_narrow_inputs_and_outputs_in_whole_blocks_and_a_ragged_one(shift, dtype, bench):
    def narrow(**fill):
        stored, view = bench.make_tensor(4200 + shift, "bool", **fill), Tensor(4200, "bool")
        view._place(stored._memory, stored._offset + shift, (1,))
        stored.note_written()
        return view

    x = bench.make_tensor(4200, dtype, fill=gpuops.uniform(-9, 9))
    a, b = narrow(fill=gpuops.booleans()), narrow(fill=gpuops.booleans())
    expected = np.where(a.get(), x.host > 0, b.get())
    operands = [Operand.broadcast(each, 1) for each in (b, x, a, b)]
    launch = bind_formula(Formula("f", "a ? x > 0 : b", ("x", "a", "b")), operands[0], operands[1:])
    launch()
    assert launch.name.endswith("contiguous32")
    bench.assert_matches(b, expected)


@given(
    hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=9),
    st.lists(st.sampled_from(list(LAYOUTS)), min_size=2, max_size=2),
    st.sampled_from([each for each in LAYOUTS if each != "broadcast"]),
    st.sampled_from(["int8", "int64"]),
    st.sampled_from([32, 64]),
)
def test_any_shapes_in_any_layouts(shapes, layouts, out_layout, dtype, index_bits):
    bench = FixtureState(get_device(), 0, "property")
    x, y = (
        bench.make_tensor(shape, dtype, fill=gpuops.integers(), layout=layout)
        for shape, layout in zip(shapes.input_shapes, layouts, strict=True)
    )
    out = bench.make_tensor(shapes.result_shape, dtype, layout=out_layout)
    with walk.force(index_bits=index_bits):
        ADD(x, y, out=out)
    bench.assert_matches(out, np.add(x.host, y.host))
    bench.verify()


def permuted(bench, shape, dtype, order, flips=(), **fill):
    """A guarded tensor whose axes lie in memory in that order, the slowest first."""
    stored = bench.make_tensor([shape[axis] for axis in order], dtype, **fill)
    strides = [stored.strides[order.index(axis)] for axis in range(len(shape))]
    offset = stored._offset + sum((shape[axis] - 1) * strides[axis] for axis in flips)
    strides = [-each if axis in flips else each for axis, each in enumerate(strides)]
    view = Tensor(shape, dtype, device=stored.device)
    view._place(stored._memory, offset, tuple(strides))
    if not fill:
        stored.note_written()
    return view


def run_tiled(expression, out, inputs, index_bits=None):
    """Gives the launch, once it has run."""
    output, *operands = (Operand.broadcast(each, out.ndim) for each in (out, *inputs))
    with walk.force("tiled", index_bits):
        launch = bind_formula(
            Formula("f", expression, tuple("abcd"[: len(inputs)])), output, operands
        )
    launch()
    return launch


def moves_vectors(launch):
    return 16 in access_widths(launch.module.program.ptx, "ld")


@pytest.fixture
def bench(gpuops_device):
    bench = FixtureState(gpuops_device, 0, "tiles")
    yield bench
    bench.verify()


@pytest.mark.parametrize(
    ("shape", "x_order", "y_shape", "path"),
    [
        ((32, 32), (1, 0), (32, 32), "tiled"),
        ((31, 32), (1, 0), (31, 32), "strided"),
        ((32, 31), (1, 0), (32, 31), "strided"),
        ((32, 32), (0, 1), (32, 1), "broadcast"),
        ((33, 33), (0, 1), (33, 1), "strided"),
        ((32, 2, 32), (2, 1, 0), (), "tiled"),
        ((2, 32, 32), (2, 1, 0), (), "strided"),
        ((4, 8, 32), (2, 0, 1), (), "tiled"),  # two axes merge into one that is long enough
    ],
)
def test_tiles_are_for_an_input_that_runs_across_the_output(shape, x_order, y_shape, path, bench):
    tensors = [
        Tensor(shape, "float32"),
        permuted(bench, shape, "float32", x_order, fill=0),
        Tensor(y_shape, "float32"),
    ]
    assert choose_variant([Operand.broadcast(each, len(shape)) for each in tensors])[0].path == path


def test_tiles_compile_apart_from_the_other_paths(bench):
    x = permuted(bench, (32, 32), "float32", (1, 0), fill=0)
    for tensor, kernels in [(x, 1), (Tensor((4,), "float32"), 3)]:
        program = launch_of(ADD.configure(tensor, tensor)).module.program
        assert program.ptx.count(".entry ") == kernels
        assert ".local" not in program.ptx
        assert builds_for_sm_90(program.source)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
@pytest.mark.parametrize(("shape", "vectors"), [((144, 272), True), ((131, 67), False)])
@pytest.mark.parametrize("index_bits", [32, 64])
def test_tiles_at_ragged_edges_and_in_place(index_bits, shape, vectors, dtype, bench):
    x, y = (
        permuted(bench, shape, dtype, order, fill=gpuops.uniform(-50, 50))
        for order in [(1, 0), (0, 1)]
    )
    expected, out = x.get() + y.get(), permuted(bench, shape, dtype, (0, 1))
    out.set(y.get())
    assert moves_vectors(run_tiled("a + b", out, [x, out], index_bits)) == vectors
    bench.assert_matches(out, expected)


@pytest.mark.parametrize(
    ("expression", "reference", "dtypes"),
    [
        ("a", lambda a: a, ["int8", "float64"]),
        ("a < b", np.less, ["float32", "float32", "bool"]),
        ("a ? b : c", np.where, ["bool", "bfloat16", "bfloat16", "bfloat16"]),
        ("a * b - c * d", lambda a, b, c, d: a * b - c * d, ["i8", "i1", "i4", "i2", "i8"]),
    ],
)
@pytest.mark.parametrize("shape", [(2, 80, 48), (2, 33, 70)])
def test_tiles_with_one_to_four_inputs_of_mixed_widths(shape, expression, reference, dtypes, bench):
    inputs = [
        permuted(bench, shape, dtype, (0, 1, 2) if position == 1 else (0, 2, 1), fill=fill)
        for position, dtype in enumerate(dtypes[:-1])
        for fill in [gpuops.booleans() if dtype == "bool" else gpuops.uniform(-99, 99)]
    ]
    out = permuted(bench, shape, dtypes[-1], (0, 1, 2))
    assert builds_for_sm_90(run_tiled(expression, out, inputs).module.program.source)
    bench.assert_matches(out, reference(*(each.get().astype("f8") for each in inputs)))


@pytest.mark.parametrize("y_shape", [(), (48,), (80, 1), (3, 1, 1)])
def test_tiles_keep_their_vectors_beside_a_broadcast_input(y_shape, bench):
    x = permuted(bench, (3, 80, 48), "int16", (2, 0, 1), fill=gpuops.integers())
    y, out = bench.make_tensor(y_shape, "int16", fill=gpuops.integers()), Tensor(x.shape, "int16")
    assert moves_vectors(run_tiled("a ^ b", out.allocate(), [x, y]))
    bench.assert_matches(out, x.get() ^ y.host)


@given(
    st.permutations([3, 36, 68]) | st.permutations([2, 33, 65]),
    st.lists(st.permutations([0, 1, 2]), min_size=3, max_size=3),
    st.lists(st.sets(st.integers(0, 2)), min_size=3, max_size=3),
    st.sampled_from([32, 64]),
)
def test_axes_in_any_order_and_direction(shape, orders, flips, index_bits):
    bench = FixtureState(get_device(), 0, "property")
    x, y = (
        permuted(bench, shape, "int32", orders[i], flips[i], fill=gpuops.integers()) for i in (0, 1)
    )
    out = permuted(bench, shape, "int32", orders[2], flips[2])
    with walk.force(index_bits=index_bits):
        ADD(x, y, out=out)
    bench.assert_matches(out, x.get() + y.get())
    bench.verify()
