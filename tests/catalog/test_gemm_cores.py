"""matmul, conv2d and scaled_matmul on each card, in what the quick tier leaves to the full one."""

import itertools

import numpy as np
import pytest

import gpuops
from gpuops import Setup, ops
from gpuops.bench.counts import counting
from gpuops.catalog import REGISTRY
from gpuops.catalog.common import whole_numbers
from gpuops.core.kernel import recording
from gpuops.core.views import permuted
from gpuops.devices.cpu import CpuDevice
from gpuops.devices.discovery import get_device
from gpuops.emulator.options import launching
from gpuops.emulator.targets import CPU_TARGETS, Target
from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import BFLOAT16, E4M3, E5M2, as_dtype
from gpuops.opdef.flattening import flatten
from gpuops.opdef.reference import expectations
from gpuops.validation.case import Case
from gpuops.validation.data import datasets
from gpuops.validation.runner import run_case
from gpuops.validation.tiers import as_patterns
from tests.helpers import on_device

U, ONE = 2.0**-24, np.float32(1)
TURING = Target(75, "T4", 64 << 10, multiprocessors=40, resident_threads=1024, resident_blocks=16)


def validated(name, dtype, setup, device, layout="contiguous", data="whole"):
    """Runs a case as the suite does, sanitized, and gives its launches."""
    ((operator, shapes, attrs),) = as_patterns(REGISTRY.find(name), [setup])
    dtypes = tuple((each.dtypes or [as_dtype(dtype)])[0] for each in operator.inputs)
    values = next(each for each in datasets(operator, dtypes) if data in each.label)
    with recording() as kernels:
        run_case(Case(operator, dtypes, shapes, values, attrs, layout=layout), device, seed=0)
    return kernels


def expected_of(name, inputs, capability, **attrs):
    flat = flatten(REGISTRY.find(name), gpuops.create(name, **attrs).attrs, inputs)
    return expectations(*flat[:3], capability)[0]


def uses_mma(kernels):
    return any("mma.sync" in each.module.program.ptx for each in kernels)


def product(m, k, n, transpose_a, transpose_b):
    a, b = (m, k)[:: (-1) ** transpose_a], (k, n)[:: (-1) ** transpose_b]
    return Setup(a, b, transpose_a=transpose_a, transpose_b=transpose_b)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=2)))
def test_aligned_factors_are_read_in_place_whichever_way_they_lie(flags):
    """Each row ends within a chunk, and the poison after it must stay out."""
    setup = product(67, 261, 69, *flags)
    (kernel,) = validated("matmul", "bfloat16", setup, get_device("cpu"), "padded")
    assert uses_mma([kernel])


@pytest.mark.parametrize(("device", "flag"), [("cpu", False), ("cpu:sm_89", True)])
def test_large_tiles_go_round_their_stages_in_the_shared_memory_of_each_card(
    device, flag, monkeypatch
):
    monkeypatch.setattr("gpuops.catalog.contraction.tiles._MIN_LARGE_MMA_BLOCKS", 1)
    setup = product(131, 261, 259, flag, flag)
    (kernel,) = validated("matmul", "bfloat16", setup, get_device(device), "padded")
    assert kernel.shared == (96 if flag else 144) << 10


def test_a_short_last_group_of_tiles_writes_nothing():
    (kernel,) = validated("matmul", "bfloat16", Setup((9 * 64, 8), (8, 72)), get_device("cpu"))
    assert kernel.grid == (2 * 5 * 2, 1, 1)


@pytest.mark.parametrize(
    ("name", "dtype", "setup"),
    [
        ("matmul", "float16", Setup((33, 17), (17, 35))),
        ("conv2d", "float16", Setup((2, 3, 5, 7), (4, 3, 3, 3), (4,), padding=1)),
        ("scaled_matmul", E4M3, Setup((33, 17), (17, 35), (33, 1), (1, 35))),
    ],
)
def test_an_older_card_assembles_and_runs_the_kernels_on_fmas(name, dtype, setup, monkeypatch):
    monkeypatch.setitem(CPU_TARGETS, "cpu:sm_75", TURING)
    with launching(assemble=True):
        kernels = validated(name, dtype, setup, CpuDevice("cpu:sm_75"), data="normal")
    assert ".target sm_75" in kernels[-1].module.program.ptx
    assert not uses_mma(kernels)


@pytest.mark.parametrize(
    ("dtype", "capability", "tf32", "roundoffs"),
    [
        ("float16", 75, False, 160),
        ("float32", 90, False, 160),
        ("float32", 75, True, 160),
        ("float16", 80, False, 200),
        ("bfloat16", 89, True, 200),
        ("bfloat16", 90, False, 100),
        ("float32", 90, True, 2**14 + 120),
    ],
)
def test_the_bound_is_that_of_the_arithmetic_on_that_card(dtype, capability, tf32, roundoffs):
    x = np.full((1, 160, 1, 1), 0.5, as_dtype(dtype))
    for name, factor in (("matmul", x.ravel()), ("conv2d", x)):
        bound = expected_of(name, [factor, factor], capability, tf32=tf32).bound
        assert bound == pytest.approx(roundoffs * U * 40, rel=1e-3)


def test_products_that_are_cut_whole_take_over_a_third_of_the_bound():
    a = np.array([1, *[U / 2 * (1 - 2**-8)] * 254, -1], BFLOAT16)
    expected = expected_of("matmul", [a, np.ones_like(a)], 90)
    assert ops.matmul(a, np.ones_like(a), device="cpu") == 0
    assert expected.bound / 3 < expected.unrounded < expected.bound


def test_the_bound_counts_a_subnormal_factor_as_the_tensor_core_aligns_it():
    a, b = np.float16([[U, *[1.5 * 2**-13] * 14, -U], [2**15, *[2**-12] * 14, 2**15]])
    result = np.asarray(ops.matmul(a, b, device="cpu"))
    assert compare(result, expected_of("matmul", [a, b], 90)).ok
    assert not compare(result, expected_of("matmul", [a, b], 75)).ok


@pytest.mark.parametrize("name", ["matmul", "conv2d"])
def test_float32_is_rounded_to_tf32_only_if_asked(name):
    top, least = np.finfo("f4").max, np.finfo("f4").smallest_subnormal
    signalling = np.uint32(0x7F800001).view("f4")
    x = np.float32([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-10 - 2**-20, top, -least, signalling])
    rounded = [1, 1 + 2**-9, 1 + 2**-10, 2.0**128 - 2.0**117, -(2.0**-136), np.nan]
    shape = (1,) * (2 if name == "matmul" else 4)
    inputs = [x.reshape(-1, *shape[1:]), np.ones(shape, "f4")]
    plain, fast = (getattr(ops, name)(*inputs, tf32=flag, device="cpu") for flag in (False, True))
    assert np.array_equal(plain.ravel(), x, equal_nan=True)
    assert np.array_equal(fast.ravel(), rounded, equal_nan=True)
    assert compare(fast, expected_of(name, inputs, 90, tf32=True)).ok
    assert not compare(fast, expected_of(name, inputs, 90)).ok


def test_the_bits_on_tensor_cores_do_not_depend_on_the_layout(make_tensor):
    a, b = (gpuops.normal().sample(each, "float16") for each in [(2, 24, 1000), (1000, 40)])
    first = ops.matmul(a, b)
    for layout in ("transposed", "reversed"):
        x, y, out = (make_tensor(each.shape, "float16", layout=layout) for each in (a, b, first))
        x.set(a)
        y.set(b)
        assert ops.matmul(x, y, out=out).get().tobytes() == first.tobytes()


@pytest.mark.parametrize(("device", "other"), [("cpu", E4M3), ("cpu:sm_80", E5M2)])
def test_every_product_of_two_float8_values_is_exact(device, other):
    codes = np.arange(256, dtype=np.uint8)
    a, b = codes.view(E4M3)[:, None], codes.view(other)[None]
    with np.errstate(invalid="ignore"):
        exact = a.astype("f4") * b.astype("f4")
    assert np.array_equal(ops.scaled_matmul(a, b, ONE, ONE, device=device), exact, equal_nan=True)


@pytest.mark.parametrize("groups", [1, 2])
def test_channels_last_tensors_are_convolved_in_place(groups):
    shapes = (2, 5, 6, 16), (4, 3, 3, 16 // groups)
    hosts = [whole_numbers(-2, 2).sample(shape, "float16") for shape in shapes]
    x, weight = (permuted(on_device(values, "cpu"), (0, 3, 1, 2)) for values in hosts)
    op = gpuops.create("conv2d", groups=groups, padding=1)
    with recording() as kernels:
        out = op(x, weight)
    assert (len(kernels), uses_mma(kernels)) == (1, True)
    assert np.array_equal(out.get(), op.reference(*(each.transpose(0, 3, 1, 2) for each in hosts)))


@pytest.mark.parametrize(("dtype", "channels"), [("float16", 8), ("float32", 8), ("float16", 1)])
def test_conv2d_loads_no_single_elements_of_an_image(dtype, channels):
    x, weight = (
        on_device(np.ones(shape, dtype), "cpu") for shape in [(1, 16, 8, 8), (16, channels, 3, 3)]
    )
    with recording() as kernels, counting() as counts:
        ops.conv2d(x, weight, padding=1, groups=16 // channels)
    counts.launches[:-1] = []
    assert list(counts.widths(kernels[-1].arguments[1])) == [16]
