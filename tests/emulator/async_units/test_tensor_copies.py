"""Tensor copies against a model in NumPy. A GPU runs the same tests, and so checks the model."""

import numpy as np
import pytest

import gpuops
from gpuops.numerics.dtypes import BFLOAT16
from tests.emulator.async_units.running import chosen_device, fault_of, kernel, run
from tests.helpers import on_device

FILE, BYTES = "tensors.cu", 4096
BLANK = np.zeros(BYTES, np.uint8)


def counting(shape, dtype):
    return (np.arange(np.prod(shape)) % 250 + 1).reshape(shape).astype(dtype)


def corner(start):
    return np.void(np.array([*start[::-1], 0, 0, 0, 0][:5], np.int32).tobytes())


def indices(x, box, start, steps):
    """Of each element of the box, and which are inside the tensor."""
    axes = [first + np.arange(0, *side) for first, *side in zip(start, box, steps, strict=True)]
    grid = np.meshgrid(*axes, indexing="ij")
    inside = np.all([(at >= 0) & (at < n) for at, n in zip(grid, x.shape, strict=True)], axis=0)
    return tuple(at[inside] for at in grid), inside


def places(rows, width, swizzle, shift=0):
    """Of each byte of a tile in shared memory. Its chunks are permuted by their 128-byte line."""
    plain = shift + np.arange(rows)[:, None] * (swizzle or width) + np.arange(width)
    chunks = swizzle // 16 or 1
    return plain ^ plain // 128 % chunks * 16


def loaded(x, box, start, swizzle=0, steps=None, shift=0):
    """Shared memory, and the bytes of the box."""
    index, inside = indices(x, box, start, steps or [1] * x.ndim)
    tile = np.zeros(inside.shape, x.dtype)
    tile[inside] = x[index]
    rows, memory = tile.reshape(-1, box[-1]).view(np.uint8), BLANK.copy()
    memory[places(*rows.shape, swizzle, shift)] = rows
    return memory, tile.nbytes


CASES = [
    ((100,), "f4", (32,), (84,), 0),
    ((21,), "u1", (32,), (0,), 0),
    ((20, 24), "f2", (8, 16), (-3, 16), 0),
    ((20, 24), "f2", (16, 16), (9, -8), 32),
    ((20, 24), "f4", (16, 16), (2, 4), 64),
    ((20, 80), "f2", (16, 64), (8, 32), 128),
    ((3, 5, 6), "f8", (2, 4, 16), (2, 3, 2), 128),
    ((2, 3, 4, 8), "i4", (2, 2, 3, 4), (0, 2, 1, 4), 0),
    ((2, 3, 2, 3, 32), "u1", (2, 2, 2, 2, 32), (1, 0, 1, 2, 16), 32),
]


@pytest.mark.parametrize(("shape", "dtype", "box", "start", "swizzle"), CASES)
def test_a_load_fills_what_is_out_of_bounds_with_zeros(shape, dtype, box, start, swizzle):
    x = counting(shape, dtype)
    expected, size = loaded(x, box, start, swizzle)
    tiles = gpuops.TensorMap(on_device(x, chosen_device()), box, swizzle=swizzle)
    (shown,) = run(FILE, "from_parameter", 32, tiles, BLANK, corner(start), x.ndim, size, 0)
    assert (shown == expected).all()


@pytest.mark.parametrize(("shape", "dtype", "box", "start", "swizzle"), CASES[:1] + CASES[4:])
def test_a_store_leaves_out_what_is_out_of_bounds(shape, dtype, box, start, swizzle):
    x = counting(shape, dtype)
    y = on_device(0 * x, chosen_device())
    given, _ = loaded(x, box, start, swizzle)
    run(FILE, "to_box", 32, gpuops.TensorMap(y, box, swizzle=swizzle), given, corner(start), x.ndim)
    index, expected = indices(x, box, start, [1] * x.ndim)[0], 0 * x
    expected[index] = x[index]
    assert (y.get() == expected).all()


@pytest.mark.parametrize(
    ("box", "swizzle", "steps", "shift"),
    [((8, 32), 128, (1, 1), 384), ((8, 8), 64, (1, 1), 0), ((8, 8), 0, (3, 1), 0)],
    ids=["the address picks the pattern", "a narrow row takes the whole span", "element strides"],
)
def test_the_layout_in_shared_memory(box, swizzle, steps, shift):
    x = counting((12, 32), "f4")
    expected, size = loaded(x, box, (1, 0), swizzle, steps, shift)
    tensor = on_device(x, chosen_device())
    tiles = gpuops.TensorMap(tensor, box, swizzle=swizzle, element_strides=steps)
    (shown,) = run(FILE, "from_parameter", 32, tiles, BLANK, corner((1, 0)), 2, size, shift)
    assert (shown == expected).all()


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8"])
def test_the_fill_can_be_nan(dtype):
    x = counting((3,), dtype)
    tiles = gpuops.TensorMap(on_device(x, chosen_device()), (8,), fill="nan")
    (shown,) = run(FILE, "from_parameter", 32, tiles, BLANK, corner((0,)), 1, 8 * x.itemsize, 0)
    np.testing.assert_array_equal(shown.view(dtype)[:8].astype("f8"), [1, 2, 3, *[np.nan] * 5])


def test_a_map_in_global_or_constant_memory_or_made_on_the_device():
    x, device = counting((5, 16), "f4"), chosen_device()
    expected, size = loaded(x, (8, 16), (0, 0), 64)
    encoded = gpuops.TensorMap(tensor := on_device(x, device), (8, 16), swizzle=64).encode()
    kernel(FILE, "from_constant").get_global("constant_map", device=device).set(encoded)
    for name, given in (("from_global", encoded), ("from_constant", 0)):
        assert (run(FILE, name, 32, given, BLANK, corner((0, 0)), 2, size, 0)[-1] == expected).all()
    assert (run(FILE, "from_fields", 32, tensor, 0 * encoded, BLANK, 5, 64)[-1] == expected).all()


def test_a_view_of_a_host_array():
    whole = counting((6, 24), "f4")
    expected, size = loaded(whole[1:, 4:11], (8, 8), (0, 0))
    for tiles in (
        gpuops.TensorMap(whole[1:, 4:11], (8, 8)),
        gpuops.TensorMap(whole.ravel()[28:], (8, 8), shape=(5, 7), strides=(96, 4)),
    ):
        (shown,) = run(FILE, "from_parameter", 32, tiles, BLANK, corner((0, 0)), 2, size, 0)
        assert (shown == expected).all()


REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "inc": lambda old, new: np.where(old >= new, 0, old + 1),
    "dec": lambda old, new: np.where((old == 0) | (old > new), new, old - 1),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        ("u4", " ".join(REDUCTIONS)),
        ("i4", "add min max"),
        ("i8", "min max"),
        ("u8", "add min max xor"),
        ("f2", "add min max"),
        (BFLOAT16, "add min max"),
        ("f4", "add"),
    ],
)
def test_two_blocks_reduce_into_one_box(dtype, names):
    values = np.random.default_rng(0).normal(0, 9, (2, 16))
    old, new = (values if np.dtype(dtype).kind in "fV" else values.astype("i8")).astype(dtype)
    given = np.resize(new.view(np.uint8), BYTES)
    for name in names.split():
        y = on_device(old, chosen_device())
        which, reduce = list(REDUCTIONS).index(name), REDUCTIONS[name]
        run(FILE, "reduce_box", 32, gpuops.TensorMap(y, (32,)), given, which, blocks=2)
        assert (y.get() == reduce(reduce(old, new), new)).all(), name


def test_a_reduction_without_a_map():
    given = np.full(BYTES // 8, 0.1).view(np.uint8)
    assert run(FILE, "add_row", 32, np.ones(9), given)[0].tolist() == [1 + 0.1] * 8 + [1]


def test_the_rules_that_only_a_launch_can_break():
    x = on_device(counting((8, 16), "f4"), "cpu")
    tiles = gpuops.TensorMap(x, (8, 16))

    def load(name="from_parameter", tiles=tiles, start=(0, 0), rank=2, shift=0):
        return name, 32, tiles, BLANK, corner(start), rank, 512, shift

    too_long = gpuops.TensorMap(x, (8, 16), shape=(9, 16))
    for launch, kind, words in [
        (load(shift=64), "misaligned", "shared address is 64 modulo 128"),
        (load(start=(0, 1)), "misaligned", "box starts at 4 modulo 16"),
        (load(shift=3840), "out-of-bounds", "of the shared variable 'tile'"),
        (load(tiles=too_long, start=(1, 0)), "out-of-bounds", "offset 512 of argument 0"),
        (load(rank=1), "fault", "another rank, 2"),
        (load("from_a_copy"), "fault", "const __grid_constant__"),
        (load("from_global", BLANK[:128]), "fault", "invalid tensor map"),
        (("from_fields", 32, x, BLANK[:128], BLANK, 5, 72), "fault", "invalid tensor map"),
        (("to_box", 32, tiles, BLANK, corner((-2, 0)), 2), "out-of-bounds", "coordinate -2"),
        (("reduce_box", 32, gpuops.TensorMap(x, (16,), shape=(16,)), BLANK, 1), "fault", "for f32"),
    ]:
        fault = fault_of(FILE, *launch)
        assert (fault.kind, words in str(fault)) == (kind, True), fault


def test_the_im2col_mode_is_refused_by_name():
    with pytest.raises(gpuops.DeviceError, match="im2col mode are not supported"):
        run(FILE, "im2col", 1, np.void(bytes(128)), device="cpu")
