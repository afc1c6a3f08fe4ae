"""`ElementwiseKernel` and `ReductionKernel`."""

import numpy as np
import pytest

from gpuops.compiler.cccl import cupy_headers
from gpuops.errors import KernelFault

HOST = np.random.default_rng(0).standard_normal((3, 4, 50)).astype(np.float32)


def test_views_broadcast_and_scalars_take_the_declared_type(cp):
    kernel = cp.ElementwiseKernel(
        "T x, int8 k, T a", "T y, bool positive", "y = twice(x) * a + k; positive = y > 0", "both",
        preamble="template <typename T> __device__ T twice(T x) { return 2 * x; }",
    )  # fmt: skip
    y, positive = kernel(cp.asarray(HOST)[::-1, :, ::2].T, cp.arange(3, dtype="i1"), 0.5)
    expected = HOST[::-1, :, ::2].T + np.arange(3, dtype="i1")
    np.testing.assert_array_equal(y.get(), expected, strict=True)
    np.testing.assert_array_equal(positive.get(), expected > 0, strict=True)
    assert kernel(cp.ones((0, 2)), 1, 1)[0].shape == (0, 2)


def test_raw_arrays_have_their_shape_and_take_either_kind_of_index(cp):
    kernel = cp.ElementwiseKernel(
        "raw T x", "raw T y",
        "const int at[] = {int(i % rows), int(i / rows)}; "
        "if (i == 1) continue; y[i] = x[at] + x[i]",
        loop_prep="const int rows = x.shape()[0]", no_return=True,
    )  # fmt: skip
    x, y = HOST[0, :, :5], cp.zeros(20, "f")
    assert kernel(cp.asarray(HOST)[0, :, :5], y, size=20, block_size=7) is None
    np.testing.assert_array_equal(y.get(), (x.T.ravel() + x.ravel()) * (np.arange(20) != 1))


def test_the_index_has_every_axis_if_they_are_not_reduced(cp):
    kernel = cp.ElementwiseKernel("", "int64 y", "y = _ind.get()[1]", reduce_dims=False)
    assert kernel(cp.empty((2, 3), "i8")).tolist() == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    ("operation", "kind"),
    [("y = x[i + 1]", "out-of-bounds"), ("y += x[i]", "uninitialised"), ("y = x[0] = i", "race")],
)
def test_a_fault_quotes_the_operation(cp, operation, kind):
    kernel = cp.ElementwiseKernel("_non_const raw T x", "T y", operation, "faulty")
    with pytest.raises(KernelFault) as caught:
        kernel(cp.ones(9), cp.empty(9))
    assert caught.value.kind == kind
    assert operation in str(caught.value)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        ("k(x, x.astype('f8'), 1)", TypeError, "y is float64, and should be float32"),
        ("k(x, x, x)", TypeError, "n is float32, and should be int8"),
        ("k(x, x.get(), 1)", TypeError, "takes no host array"),
        ("k(x, x, 300)", OverflowError, "300"),
        ("k(x, x)", TypeError, "takes 3 arguments"),
        ("k(x, x, 1, size=3)", ValueError, "all of the arrays are raw"),
        ("k(x, x, 1, x[:1])", ValueError, "Out shape"),
        ("k(1, 1, x.astype('i1'))", TypeError, "no array decides T"),
        ("cp.ElementwiseKernel('T', 'T y', '')", ValueError, "TYPE NAME"),
    ],
)
def test_cupys_rules_hold(cp, call, error, cause):
    kernel = cp.ElementwiseKernel("T x, T y, int8 n", "T z", "z = x + y * n")
    with pytest.raises(error, match=cause):
        eval(call, {"cp": cp, "k": kernel, "x": cp.ones(3, "f")})


@pytest.mark.skipif(not cupy_headers(), reason="needs CuPy's headers")
@pytest.mark.parametrize("dtype", ["float16", "complex64"])
def test_cupys_own_types(cp, dtype):
    x = np.array([1 + 2j, 3 - 1j]).astype(dtype) if dtype[0] == "c" else np.array([1, 3], dtype)
    kernel = cp.ReductionKernel("T x, T c", "T y", "x * x * c", "a + b", "y = a", "0")
    assert kernel(cp.asarray(x), 2).item() == 2 * (x * x).sum()


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (-1, True), ((0, 2), False)])
def test_a_mean_over_any_axes(cp, axis, keepdims):
    post = "y = a / (_in_ind.size() / _out_ind.size())"
    mean = cp.ReductionKernel("T a, T b", "T y", "a * b", "a + b", post, "0", "mean", "double")
    result = mean(cp.asarray(HOST), cp.asarray(HOST[0, 0]), axis=axis, keepdims=keepdims)
    expected = (HOST * HOST[0, 0]).mean(axis, "f8", keepdims=keepdims).astype("f4")
    np.testing.assert_allclose(result.get(), expected, rtol=1e-6, strict=True)


def test_an_argmax_with_a_struct_into_a_given_output(cp):
    kernel = cp.ReductionKernel(
        "float32 x", "int32 at", "Best(x, _J)", "a.value >= b.value ? a : b", "at = a.at", None,
        "argmax", reduce_type="Best",
        preamble="struct Best { float value; int at; "
        "__device__ Best(float value = -1e30f, int at = -1) : value(value), at(at) {} };",
    )  # fmt: skip
    out = cp.empty((4, 3), "i4").T
    assert kernel(cp.asarray(HOST), axis=2, out=out) is out
    np.testing.assert_array_equal(out.get(), HOST.argmax(2))
    with pytest.raises(ValueError, match="no identity"):
        kernel(cp.empty(0, "f"))


def test_a_sum_of_nothing_is_the_identity(cp):
    kernel = cp.ReductionKernel("T x", "T y", "x", "a * b", "y = a", "1")
    assert kernel(cp.empty((0, 2)), axis=0).tolist() == [1, 1]
