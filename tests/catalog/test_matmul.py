import itertools

import mpmath
import numpy as np
import pytest

import gpuops
from gpuops import ops
from gpuops.catalog import REGISTRY
from gpuops.catalog.common import whole_numbers
from gpuops.core.geometry import grid_of
from gpuops.core.kernel import recording
from gpuops.harness.compare import compare
from gpuops.opdef.reference import expectations
from tests.helpers import launch_of, on_device

INF, NAN, HUGE = np.inf, np.nan, 3e38


def whole(*shapes, dtype="float32"):
    return [whole_numbers(-2, 2).sample(each, dtype, seed) for seed, each in enumerate(shapes)]


def expected_of(a, b):
    (expected,) = expectations(REGISTRY.find("matmul"), gpuops.create("matmul").attrs, [a, b])
    return expected


@pytest.mark.parametrize(
    ("a", "b", "attrs", "expected"),
    [
        ([[1, 2], [3, 4]], [[5, 6], [7, 8]], {}, [[19, 22], [43, 50]]),
        ([[1, 2], [3, 4]], [[5, 6], [7, 8]], {"transpose_a": True}, [[26, 30], [38, 44]]),
        ([[1, 2], [3, 4]], [[5, 6], [7, 8]], {"transpose_b": True}, [[17, 23], [39, 53]]),
        ([1, 2], [[[5, 6], [7, 8]]], {"transpose_a": True}, [[19, 22]]),
        ([1, 2, 3], [4, 5, 6], {}, 32),
        (np.zeros((2, 0)), np.zeros((0, 1)), {}, [[0], [0]]),
        # The zeros that fill out a tile must not meet an infinity. A real zero does.
        ([[1, INF], [1, 1]], [[1, -INF, 1], [1, -1, 0]], {}, [[INF, -INF, NAN], [2, -INF, 1]]),
    ],
)
def test_known_values(a, b, attrs, expected, assert_matches):
    op = gpuops.create("matmul", **attrs)
    for compute in (op, op.reference):
        assert_matches(compute(np.float32(a), np.float32(b)), np.float32(expected), ulp=0)


def test_the_float64_reference_agrees_with_mpmath(assert_matches):
    a, b = gpuops.uniform(1, 5).sample((2, 8, 300), "float64")
    with mpmath.workprec(200):
        exact = [[float(mpmath.fdot(x, y)) for y in b.tolist()] for x in a.tolist()]
    assert_matches(gpuops.create("matmul").reference(a, b.T), exact, ulp=1)


@pytest.mark.parametrize("depth", [500, 8192])
def test_16_bit_floats_accumulate_in_float32(depth):
    a = np.zeros(depth, np.float16)
    a[[0, 1, 2, -2, -1]] = 60000, 60000, 3, -60000, -60000
    assert ops.matmul(a, np.ones_like(a)) == 3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("depth", [17, 531, 20_001])
def test_the_bound_rejects_a_kernel_that_misses_one_term(depth, dtype):
    a, b = whole((8, depth), (depth, 8), dtype=dtype)
    a[:, -1] = b[-1] = 2
    expected = expected_of(a, b)
    assert compare(ops.matmul(a, b), expected).ok
    # A bfloat16 of 256 or more hides it in its last place.
    visible = np.abs(expected.unrounded) < (250 if dtype == "bfloat16" else INF)
    assert compare(ops.matmul(a[:, :-1], b[:-1]), expected).wrong >= visible.sum() > 16


@pytest.mark.parametrize(
    ("terms", "is_open"),
    [
        ([HUGE, HUGE, -HUGE], True),
        ([INF, -HUGE, -HUGE], True),
        ([HUGE, -HUGE, 1], False),
        ([HUGE, HUGE, -1], False),
        ([INF, HUGE, HUGE, -HUGE], False),
        ([INF, -INF, HUGE, HUGE], False),
        ([NAN, HUGE, HUGE, -HUGE], False),
    ],
)
def test_a_result_is_exempt_only_if_the_order_of_its_sum_decides_it(terms, is_open):
    orders = np.float32(list(itertools.permutations(terms)))
    ones = np.ones(len(terms), np.float32)
    assert (len(np.unique(np.round(ops.matmul(orders, ones) / 8))) > 1) == is_open
    assert (expected_of(orders, ones).is_open == is_open).all()


@pytest.mark.parametrize(
    ("a", "b", "formula"),
    [
        ((3, 1, 5, 7), (2, 7, 4), "pomk,qkn->pqmn"),
        ((2, 3, 5, 7), (7, 4), "pqmk,kn->pqmn"),
        ((5, 7), (2, 3, 7, 40), "mk,pqkn->pqmn"),
        ((7,), (3, 7, 4), "k,qkn->qn"),
        ((3, 5, 7), (7,), "qmk,k->qm"),
        ((3, 600, 2), (2, 4), "qmk,kn->qmn"),  # a sliced sum
    ],
)
def test_gradients_are_exact_in_whole_numbers(a, b, formula):
    x, y, z = formula.replace("->", ",").split(",")
    a, b, dout = whole(a, b, np.einsum(formula, np.ones(a), np.ones(b)).shape)
    expected = [
        np.einsum(f"{z},{y}->{x.replace('o', '')}", dout, b).reshape(a.shape),
        np.einsum(f"{z},{x}->{y}", dout, a),
    ]

    def turned(array, flag):
        return array.swapaxes(-1, -2).copy() if flag and array.ndim > 1 else array

    for flags in itertools.product([False, True], repeat=2):
        op = gpuops.create("matmul", transpose_a=flags[0], transpose_b=flags[1])
        gradients = op.grad(list(map(turned, (a, b), flags)), dout)
        assert all(map(np.array_equal, gradients, map(turned, expected, flags)))


def test_a_gradient_sums_over_the_batch_in_one_kernel():
    a, b, dout = whole((6, 5, 7), (7, 4), (6, 5, 4))
    with recording() as kernels:
        gpuops.create("matmul").grad((a, b), dout)
    assert [each.grid for each in kernels] == [(1, 1, 1)] * 2


@pytest.mark.parametrize("depth", [100, 1000])
def test_the_bits_depend_on_neither_the_run_nor_the_layout(depth, make_tensor):
    a, b = (gpuops.normal().sample(each, "float32") for each in [(2, 9, depth), (depth, 40)])
    first = ops.matmul(a, b)
    for layout in ("contiguous", "transposed", "reversed"):
        x, y, out = (make_tensor(each.shape, "float32", layout=layout) for each in (a, b, first))
        x.set(a)
        y.set(b)
        assert ops.matmul(x, y, out=out).get().tobytes() == first.tobytes()


def test_a_plan_with_slices_is_configured_without_memory():
    tensors = [gpuops.Tensor(each, "float32") for each in [(3, 1000), (1000,), (3,)]]
    plan = gpuops.create("matmul").configure(*tensors[:2], out=tensors[2])
    for each in tensors:
        each.allocate().set(2)
    plan.run()
    assert tensors[2].get().tolist() == [4000] * 3


@pytest.mark.parametrize(
    ("a", "b", "kernel", "grid"),
    [
        ((4096, 4096), (4096, 4096), "large32", (1024, 1, 1)),
        ((4096, 1, 64), (64, 256), "large32", (64, 1, 1)),
        ((4096, 4096), (4096,), "small32", (128, 16, 1)),
        ((2**35, 1, 1), (2**35, 1, 1), "small64", grid_of(2**35)),
    ],
)
def test_launches(a, b, kernel, grid):
    with recording() as kernels:
        gpuops.create("matmul").configure(*(gpuops.Tensor(each, "float32") for each in (a, b)))
    assert (kernels[0].name, kernels[0].grid) == (f"product_float32_{kernel}", grid)


def test_blocks_past_the_longest_grid_go_to_its_third_axis(monkeypatch, assert_matches):
    monkeypatch.setattr("gpuops.core.geometry.MAX_GRID_X", 3)
    a, b = whole((7, 2, 3), (7, 3, 2))
    plan = gpuops.create("matmul").configure(on_device(a), on_device(b))
    assert launch_of(plan).grid == (3, 1, 3)
    assert_matches(ops.matmul(a, b), a @ b, ulp=0)


def test_a_mismatch_leaves_out_untouched():
    out = np.full((2, 2), 7, np.float32)
    with pytest.raises(gpuops.ShapeError, match="inner extents 3 and 2 differ"):
        ops.matmul(*whole((2, 3), (2, 2)), out=out)
    assert (out == 7).all()
