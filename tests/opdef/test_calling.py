import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuops
from gpuops import ops
from tests.helpers import on_device

X = np.arange(1, 13, dtype=np.float32).reshape(3, 4)


def test_results_are_of_the_inputs_kind():
    result = ops.add(X, X)
    assert type(result) is np.ndarray
    assert np.array_equal(result, 2 * X)
    assert np.array_equal(ops.add(on_device(X), 1).get(), X + 1)


@pytest.mark.parametrize(
    "view", [X.T, X[::-1, ::2], np.broadcast_to(X[0], (2, 4)), X.astype(">f4"), X[0, 0], X[:0]]
)
def test_any_numpy_array_goes_in(view):
    assert np.array_equal(ops.multiply(view, view), view * view)


def test_out_is_filled_and_returned_and_its_gaps_are_left():
    backing = np.zeros((3, 8), np.float32)
    out = backing[:, ::2]
    assert ops.add(X, X, out=out) is out
    assert np.array_equal(out, 2 * X)
    assert not backing[:, 1::2].any()


@pytest.mark.parametrize(
    ("dtype", "scalar", "expected"),
    [
        ("float16", 0.1, np.float16(0.1)),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("float32", 2**70, 2.0**70),
    ],
)
def test_a_python_scalar_takes_the_arrays_dtype(dtype, scalar, expected):
    result = ops.add(scalar, np.zeros(2, dtype))
    assert result.dtype == dtype
    assert result.tolist() == [expected] * 2


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (lambda: ops.add(X, X.astype("f8")), gpuops.DTypeError, "x is float32, y is float64"),
        (lambda: ops.add(X, np.float64(1)), gpuops.DTypeError, "share one dtype"),
        (lambda: ops.add(np.int8([1]), 200), gpuops.DTypeError, "y is 200, which int8 cannot"),
        (lambda: ops.add(np.int8([1]), 0.5), gpuops.DTypeError, "y is 0.5"),
        (lambda: ops.add(1, 2), gpuops.DTypeError, "at least one array"),
        (lambda: ops.add(X, [1]), gpuops.DTypeError, "add: y: expected .* not list"),
        (lambda: ops.exp(np.ma.array(X)), gpuops.DTypeError, "not MaskedArray"),
        (lambda: ops.exp(X.astype("i4")), gpuops.DTypeError, "exp: x cannot be int32"),
        (lambda: ops.add(X), gpuops.UsageError, r"takes the inputs \(x, y\), but got 1"),
        (lambda: ops.sum(X, 0), gpuops.UsageError, r"by keyword: sum\(x, /, \*, axis=None"),
        (lambda: ops.topk(X, 1), gpuops.InvalidAttributeError, "attributes by keyword"),
        (lambda: ops.conv2d(X, X, bias=X), gpuops.InvalidAttributeError, "Inputs go by position"),
        (lambda: ops.add(X, X.T), gpuops.ShapeError, "add: cannot broadcast"),
        (lambda: ops.exp(np.ones((1,) * 9)), gpuops.ShapeError, "rank 9"),
        (lambda: ops.exp(X, out=X.T.copy()), gpuops.ShapeError, "out must have the shape"),
        (lambda: ops.exp(X, out=np.broadcast_to(X, X.shape)), gpuops.ShapeError, "read-only"),
        (lambda: ops.exp(X, out=on_device(X)), gpuops.UsageError, "all on the host or all on"),
        (lambda: ops.exp(X, out=(X, X)), gpuops.UsageError, "has 1 outputs, but out holds 2"),
        (lambda: ops.exp(gpuops.Tensor((2,), "f4")), gpuops.StateError, "not allocated"),
    ],
)
def test_bad_calls_name_the_cause(call, error, reason):
    with pytest.raises(error, match=reason):
        call()


def window(base, start, step, count):
    """A view of a tensor's own memory, such as CuPy's slicing gives."""
    view = gpuops.Tensor((count,), base.dtype, device=base.device)
    view._place(base._memory, start * base.dtype.itemsize, (step * base.dtype.itemsize,))
    return view


@given(
    st.lists(
        st.tuples(st.integers(1200, 1210), st.sampled_from([-2, -1, 1, 2])), min_size=3, max_size=3
    )
)
def test_any_overlap_of_out_with_the_inputs_gives_the_right_result(windows):
    host, count = np.arange(2500, dtype=np.int32), 600
    base = on_device(host)
    x, y, out = (window(base, start, step, count) for start, step in windows)
    ops.add(x, y, out=out)
    x_at, y_at, out_at = (start + step * np.arange(count) for start, step in windows)
    host[out_at] = host[x_at] + host[y_at]
    assert np.array_equal(base.get(), host)


def test_out_may_be_the_input_of_an_operator_that_reads_whole_rows():
    rows, vector = np.random.default_rng(0).normal(size=(2, 300, 300))
    expected, shared = ops.cos_sim(rows, vector[0]), on_device(vector[0])
    ops.cos_sim(on_device(rows), shared, out=shared)
    assert np.array_equal(shared.get(), expected)


def test_the_reference_is_rounded_once_from_higher_precision():
    x = np.float16([60000, 60000])
    result = gpuops.create("cos_sim").reference(x, x)
    assert (result.dtype, result) == (np.float16, 1)
    assert gpuops.create("add").reference(np.int8([127]), 1).tolist() == [-128]
