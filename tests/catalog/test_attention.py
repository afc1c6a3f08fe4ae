import mpmath
import numpy as np
import pytest

import gpuops
from gpuops import Tensor, ops
from gpuops.bench.counts import counting
from gpuops.catalog.transformer.attention import kernels
from gpuops.compiler.resources import resources_of
from gpuops.core.kernel import recording
from gpuops.devices.cpu import CpuDevice
from gpuops.devices.discovery import get_device
from gpuops.jobs.selection import select_cases
from gpuops.numerics.dtypes import widen
from gpuops.validation.runner import run_case
from tests.helpers import launch_of, on_device

INF, NAN = np.inf, np.nan
each_path = pytest.mark.parametrize("dtype", ["bfloat16", "float32"])


def head(rows, dtype):
    return np.array(rows, float).astype(dtype)[None, None]


def draw(dtype, *shapes):
    return [gpuops.normal().sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@each_path
@pytest.mark.parametrize(
    ("q", "k", "v", "attrs", "expected"),
    [
        # The mask's diagonal starts at the top left, whichever length is greater.
        ([[0]] * 2, [[0]] * 3, [[2], [4], [9]], {"causal": True}, [[2], [3]]),
        ([[0]] * 3, [[0]] * 2, [[2], [4]], {"causal": True}, [[2], [3], [3]]),
        ([[1]] * 2, [[1], [5]], [[2], [4]], {"causal": True, "scale": 0}, [[2], [3]]),
        ([[1]] * 2, [[500], [1]], [[2], [4]], {"causal": True, "scale": -1}, [[2], [4]]),
        ([[1]] * 2, [[1], [5]], [[2], [4]], {"causal": True, "scale": 1e-60}, [[2], [3]]),
        ([[1e15], [-1e15]], [[-1e15], [-2e15]], [[2], [4]], {}, [[2], [4]]),
        ([[1e15]], [[-1e15]] * 2, [[2], [4]], {"scale": 0.3}, [[3]]),
        # A whole tile of -inf comes before the one key that counts.
        ([[1]], [[-INF]] * 70 + [[-9]], [[2]] * 70 + [[4]], {}, [[4]]),
        ([[1], [-1], [NAN]], [[-INF]] * 2, [[2], [4]], {}, [[0], [NAN], [NAN]]),
        ([[1]] * 2, [[1], [NAN]], [[2], [4]], {"causal": True}, [[2], [NAN]]),
        # The end of a cache, which no query sees.
        ([[1]], [[1], [NAN]], [[2], [NAN]], {"causal": True}, [[2]]),
        ([[1]], np.zeros((0, 1)), np.zeros((0, 2)), {}, [[0, 0]]),
        (np.zeros((1, 0)), np.zeros((2, 0)), [[2], [4]], {}, [[3]]),
    ],
)
def test_known_values(q, k, v, attrs, expected, dtype, assert_matches):
    op = gpuops.create("attention", **attrs)
    for compute in (op, op.reference):
        assert_matches(compute(*(head(x, dtype) for x in (q, k, v))), head(expected, dtype), ulp=0)


def test_the_reference_agrees_with_mpmath(assert_matches):
    q, k, v = draw("float64", (1, 4, 3, 5), (1, 2, 4, 5), (1, 2, 4, 2))
    exact = np.empty((1, 4, 3, 2))
    with mpmath.workprec(200):
        for _, h, i, column in np.ndindex(exact.shape):
            keys = k[0, h // 2, : i + 1]
            weights = [mpmath.exp(mpmath.fdot(q[0, h, i], key) / 4) for key in keys]
            exact[0, h, i, column] = mpmath.fdot(weights, v[0, h // 2, :, column]) / sum(weights)
    op = gpuops.create("attention", causal=True, scale=0.25)
    assert_matches(op.reference(q, k, v), exact, ulp=1)


@each_path
def test_adding_a_huge_number_to_every_score_changes_no_bit(dtype, assert_matches):
    q, k, v = draw(dtype, (1, 1, 9, 8), (1, 1, 70, 8), (1, 1, 70, 8))
    q, k = np.rint(q), np.rint(k)
    q[..., 0], k[..., 0] = 8192, 0
    plain = ops.attention(q, k, v)
    k[..., 0] = -512
    assert_matches(ops.attention(q, k, v), plain, ulp=0)


def test_the_largest_float16_values_do_not_overflow():
    q, k = draw("float16", (1, 1, 64, 8), (1, 1, 5, 8))
    assert (ops.attention(q, k, np.full(k.shape, 65504, "float16")) == 65504).all()


@each_path
def test_a_gradient_with_no_keys_or_no_queries_is_zero(dtype):
    for queries, keys in ((3, 0), (0, 3)):
        q, k = draw(dtype, (1, 2, queries, 4), (1, 1, keys, 4))
        gradients = gpuops.create("attention").grad((q, k, k), q)
        assert [x.shape for x in gradients] == [q.shape, k.shape, k.shape]
        assert not any(widen(x).any() for x in gradients)


@each_path
def test_memory_grows_with_the_length_in_the_gradient_too(dtype, monkeypatch):
    op, allocate, sizes = gpuops.create("attention", causal=True), CpuDevice.allocate, []
    monkeypatch.setattr(CpuDevice, "allocate", lambda *a: sizes.append(a[1]) or allocate(*a))

    def needs(length):
        (x,) = draw(dtype, (1, 1, length, 8))
        sizes.clear()
        with recording() as launches:
            op.grad((x, x, x), op(x, x, x, device="cpu"), device="cpu")
        return sum(sizes), [launch.shared for launch in launches]

    (short, shared), (long, shared_when_long) = needs(64), needs(512)
    assert 0 < long <= 8 * short
    assert shared == shared_when_long


def test_counts_at_4096_keys_of_size_128():
    """Each block of queries does the same, so one stands for the 32 of a square problem."""
    q, k, v = (
        on_device(x, "cpu") for x in draw("bfloat16", (1, 1, 128, 128), *[(1, 1, 4096, 128)] * 2)
    )
    with counting() as counts:
        ops.attention(q, k, v)
    (launch,) = counts.launches
    square = gpuops.create("attention").configure(k, k, v)
    assert launch.kernel == launch_of(square).name
    assert (launch.resources.spill_bytes, launch.resources.local_bytes) == (0, 0)
    assert (list(counts.widths()), counts.sector_efficiency()) == ([16], 1)
    assert [counts.reads(x) for x in (q, k, v)] == [1, 1, 1]
    assert counts.worst_conflict() == (1, "")
    assert resources_of(launch.source, launch.kernel, "sm_80").spill_bytes == 0


@pytest.mark.parametrize(
    ("dtype", "size", "on_tensor_cores"),
    [
        ("bfloat16", 8, True),
        ("bfloat16", 256, True),
        ("bfloat16", 257, False),
        ("float32", 8, False),
    ],
)
def test_which_sizes_take_tensor_cores(dtype, size, on_tensor_cores, assert_matches):
    q, k = draw(dtype, (1, 1, 70, size), (1, 1, 70, size))
    op, v = gpuops.create("attention", causal=True), gpuops.uniform(1, 2).sample(k.shape, dtype)
    with recording() as launches:
        assert_matches(
            op(q, k, v, device="cpu"), op.reference(q, k, v), ulp=1 + 15 * (v.itemsize > 2)
        )
    (launch,) = launches
    for instruction in ("mma.sync", "ldmatrix", "cp.async"):
        assert (instruction in launch.module.program.ptx) == on_tensor_cores
    assert launch.shared <= get_device("cpu:sm_89").max_shared_bytes


def test_an_older_card_uses_plain_arithmetic():
    turing = CpuDevice()
    turing.capability = 75
    for case in select_cases(["attention"], "quick", ["attention/bfloat16/1x1x131x24*"]):
        with recording() as launches:
            run_case(case, turing, seed=0)
    (launch,) = launches
    assert resources_of(launch.module.program.source, launch.name, "sm_75").spill_bytes == 0


def test_the_longest_axis_can_be_planned():
    q, k = (Tensor((1, 1, n, 8), "float32", device="cpu") for n in (kernels.MAX_EXTENT, 1))
    assert launch_of(gpuops.create("attention").configure(q, k, k)).grid == (2**25 - 2**10, 1, 1)
