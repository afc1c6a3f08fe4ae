"""What central differences cannot show: the interface, and the values chosen at kinks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gpuops
from gpuops import create
from gpuops.core import walk
from tests.helpers import on_device

X, Y = np.float32([[1], [2], [4]]), np.float32([[1, 2]])
ONES = np.ones((3, 2), np.float32)


def test_each_gradient_is_summed_to_its_inputs_shape():
    dx, dy = create("divide").grad((X, Y), ONES)
    assert (dx.dtype, dx.tolist(), dy.tolist()) == ("float32", [[1.5]] * 3, [[-7, -1.75]])


def test_tensors_in_give_tensors_out_and_a_python_scalar_has_a_gradient_too():
    dx, dy = create("multiply").grad((on_device(X), 3), on_device(ONES[:, :1]))
    assert (dx.get().tolist(), dy.shape, dy.get()) == ([[3]] * 3, (), 7)


@pytest.mark.parametrize(
    ("op", "inputs", "dout", "has_gradient"),
    [
        (create("where"), (ONES > 0, X, Y), ONES, [False, True, True]),
        (create("cond_lt_mov"), (X, Y, ONES), ONES, [False, False, True]),
        (create("floor"), (ONES,), ONES, [False]),
        (create("less"), (X, Y), ONES > 0, [False, False]),
        (create("add"), (np.int8([1]), np.int8([2])), np.int8([1]), [False, False]),
        (create("rmulh"), (np.int8([1]), np.int8([2])), np.int8([1]), [False, False]),
        (create("astype", dtype="int8"), (ONES,), ONES.astype("int8"), [False]),
        (create("astype", dtype="float16"), (ONES,), ONES.astype("float16"), [True]),
    ],
    ids=repr,
)
def test_none_stands_where_there_is_no_gradient(op, inputs, dout, has_gradient):
    assert [each is not None for each in op.grad(inputs, dout)] == has_gradient


def test_select_sends_whole_slices_to_one_side():
    _, dx, dy = create("select").grad((np.uint8([2, 0, 1]), ONES, ONES), ONES * Y)
    assert (dx.tolist(), dy.tolist()) == ([[1, 2], [0, 0], [1, 2]], [[0, 0], [1, 2], [0, 0]])


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("abs", [0], [0]),
        ("relu", [0], [0]),
        ("relu6", [6], [0]),
        ("maximum", [2, 2], [0.5, 0.5]),
        ("minimum", [2, 2], [0.5, 0.5]),
        ("clip", [1, 1, 2], [1, 0, 0]),
        ("clip", [2, 2, 2], [0, 0, 1]),
        ("clip", [0, 3, 2], [0, 0, 1]),
        ("pow", [0, 0], [0, 0]),
        ("pow", [0, 2], [0, 0]),
        ("logaddexp", [-np.inf, -np.inf], [0.5, 0.5]),
        ("silu", [-np.inf], [0]),
        ("gelu", [np.inf], [1]),
        ("gelu_tanh", [1e30], [1]),
        ("tanh", [1000], [0]),
        ("hypot", [3e38, 3e38], [0.5**0.5] * 2),
        ("log10", [3e38], [np.float32(1 / np.log(10) / 3e38)]),
        ("atan", [2.0**70], [2.0**-140]),
        ("atan2", [1.5 * 2.0**127] * 2, [np.float32(sign / 3 / 2.0**127) for sign in (1, -1)]),
        ("atan2", [2.0**100, 2.0**100], [2.0**-101, -(2.0**-101)]),
    ],
)
def test_kinks_and_extremes(name, inputs, expected):
    found = create(name).grad([np.float32([each]) for each in inputs], np.float32([1]))
    np.testing.assert_allclose(np.concatenate(found), expected, rtol=2e-6)


def test_cos_sim_keeps_its_gradient_for_huge_rows_and_for_rows_under_eps():
    x, y, dout = np.float32([3, 4]), np.float32([4, 3]), np.float32(1)
    op = create("cos_sim")
    usual, huge = (op.grad((x * scale, y), dout)[0] for scale in np.float32([1, 2**100]))
    np.testing.assert_allclose(huge * np.float32(2**100), usual, rtol=1e-5)
    assert create("cos_sim", eps=2).grad((0 * x, y), dout)[0] == pytest.approx(y / 5 / 2)


def test_a_16_bit_gradient_is_summed_in_float32_and_rounded_once():
    x, y = np.float16([1]), np.full(3001, 1 + 2**-10, np.float16)
    assert create("multiply").grad((x, y), y)[0] == np.float16(3001 * (1 + 2**-10) ** 2)


@pytest.mark.parametrize("name", ["add", "cos_sim"])
def test_an_input_that_reaches_no_result_has_a_zero_gradient(name):
    x, y = np.ones((1, 2), np.float32), np.ones((0, 2), np.float32)
    dx, dy = create(name).grad((x, y), create(name)(x, y))
    assert (dx.tolist(), dy.shape) == ([[0, 0]], (0, 2))


def assert_sums(shapes, index_bits=None):
    x, y = (np.zeros(each, np.float32) for each in shapes)
    dout = gpuops.uniform(-9, 9).sample(np.broadcast_shapes(*shapes), "int8").astype(np.float32)
    with walk.force(index_bits=index_bits):
        found = create("add").grad((x, y), dout)
    for gradient, shape in zip(found, shapes, strict=True):
        padded = (1,) * (dout.ndim - len(shape)) + shape
        axes = tuple(axis for axis, extent in enumerate(padded) if extent == 1)
        assert gradient.shape == shape
        assert np.array_equal(gradient, dout.sum(axes).reshape(shape))


@given(
    hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=5, min_side=0, max_side=7),
    st.sampled_from([32, 64]),
)
def test_sums_over_any_axes(shapes, index_bits):
    assert_sums(shapes.input_shapes, index_bits)


@pytest.mark.parametrize(
    "shapes",
    [[(40_001,), ()], [(3, 1), (20_000,)], [(1201, 1, 1), (2, 37)], [(600, 1, 40), (3, 1)]],
)
def test_long_sums_are_sliced(shapes):
    assert_sums(shapes)


@pytest.mark.parametrize(
    ("inputs", "dout", "error", "reason"),
    [
        ((X, Y), X, gpuops.ShapeError, r"dout must have the output's shape \(3, 2\)"),
        ((X, Y), ONES.astype("f8"), gpuops.DTypeError, "dout must be float32"),
        ((X, Y), 1.0, gpuops.DTypeError, "dout: expected a NumPy or CuPy array"),
        ((X, Y), (ONES, ONES), gpuops.UsageError, "dout holds 2"),
        ((X, Y), None, gpuops.UsageError, "dout holds 0"),
        ((X,), ONES, gpuops.UsageError, "but got 1"),
        (X, ONES, gpuops.UsageError, "takes a tuple of inputs"),
    ],
)
def test_bad_arguments(inputs, dout, error, reason):
    with pytest.raises(error, match=reason):
        create("add").grad(inputs, dout)
