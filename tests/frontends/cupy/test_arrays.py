"""The array functions are NumPy's, with CuPy's rules."""

import copy
import sys

import numpy as np
import pytest

import gpuops
from gpuops.errors import DeviceError

HOST = np.arange(12, dtype=np.float32).reshape(3, 4) - 4


def updated(x, update):
    x = x.copy()
    update(x)
    return x


@pytest.mark.parametrize(
    "expression",
    [
        "np.float32(2) * x.T + x[:, 0] ** 2 / 0",
        "xp.where(x > 0, x, 0).sum(axis=0, keepdims=True)",
        "x[x > 0]",
        "x[[2, 0]][:, ::-1].ravel()",
        "x[xp.argmax(x[:, 0]), : xp.asarray(2)]",
        "xp.concatenate([x, xp.ones_like(x)], 1) @ xp.eye(8, dtype='f')",
        "xp.stack(xp.meshgrid(xp.linspace(0, 1, 3), xp.arange(2)))",
        "xp.mgrid[0:2, 0:3]",
        "xp.linalg.svd(x).S",
        "xp.fft.fft(x).real",
        "np.sum(x, axis=1)",
        "np.isclose(x, x.get() if xp is not np else x)",
        "xp.full((2, 3), 7).astype(xp.int8).view(xp.uint8)",
        "xp.zeros((0, 3)).T + xp.ones(1)",
        "xp.array([x[0, 0], x[1, 1]])",
        "xp.asarray(list(x))",
        "xp.lib.stride_tricks.sliding_window_view(x, 2, 1)",
        "xp.add.reduce(xp.broadcast_to(x, (2, 3, 4)))",
        "updated(x, lambda y: xp.add.at(y, ([0, 0], [1, 1]), 1))",
        "updated(x, lambda y: xp.exp(x[0], y[1]))",
        "updated(x, lambda y: y[1].__imul__(2))",
        "updated(x, lambda y: y[1, 2].fill(9))",
        "updated(-x, lambda y: y.sort())",
        "updated(x * 1j, lambda y: setattr(y, 'real', 3))",
        "updated(x, lambda y: setattr(y, 'shape', -1))",
        "copy.deepcopy(x)",
    ],
)
def test_values_and_dtypes_are_numpys(cp, expression):
    names = {"np": np, "updated": updated, "copy": copy}
    result = eval(expression, names | {"xp": cp, "x": cp.asarray(HOST)})
    with np.errstate(all="ignore"):
        # One element of a CuPy array is a view.
        expected = eval(
            expression.replace("y[1, 2]", "y[1, 2, ...]"), names | {"xp": np, "x": HOST}
        )
    assert type(result) is cp.ndarray
    np.testing.assert_array_equal(result.get(), expected, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        "np.asarray(x)",
        "np.testing.assert_allclose(x, HOST)",
        "x + HOST",
        "HOST + x",
        "x + [1, 2, 3, 4]",
        "x.dot(HOST.T)",
        "x.__setitem__(slice(None), HOST)",
        "cp.sum(HOST)",
        "cp.concatenate([x, HOST])",
        "cp.where(x > 0, x, HOST)",
        "cp.exp(x, out=HOST)",
        "x.set(HOST.astype('f8'))",
        "range(x.argmax())",
    ],
)
def test_host_and_device_never_mix_silently(cp, expression):
    with pytest.raises(TypeError):
        eval(expression, {"np": np, "cp": cp, "x": cp.asarray(HOST), "HOST": HOST})


def test_results_are_laid_out_as_in_cupy_since_a_raw_kernel_ignores_strides(cp):
    turned = cp.asarray(HOST).T
    dense = [turned * 2, turned.copy(), turned[:, [0, 1]], cp.ascontiguousarray(turned)]
    assert all(x.flags.c_contiguous for x in dense)
    kept = [
        turned.astype("f8"),
        cp.empty_like(turned),
        cp.asarray(HOST.T),
        cp.ones((2, 3), order="F"),
    ]
    assert all(x.flags.fnc for x in kept)
    assert all(x.data.ptr % 256 == 0 for x in dense + kept)
    assert turned[1].data.ptr - turned.base.data.ptr == 4


def test_a_scalar_result_stays_on_the_device(cp):
    x = cp.asarray(HOST)
    assert {(type(y), y.shape) for y in (x.sum(), x[0, 0], cp.allclose(x, HOST))} == {
        (cp.ndarray, ())
    }


def test_what_is_not_covered_is_refused_by_name(cp):
    with pytest.raises(DeviceError, match=r"cupy\.cuda\.texture\.TextureObject does not run"):
        cp.cuda.texture.TextureObject()
    with pytest.raises(AttributeError, match=r"cupy\.errstate is not in CuPy"):
        cp.errstate()
    with pytest.raises(ValueError, match="Unsupported dtype <U1"):
        cp.asarray(["a"])
    with pytest.raises(cp.cuda.runtime.CUDARuntimeError, match="no device 1"):
        cp.cuda.Device(1).use()


def test_random_numbers_take_a_dtype_and_a_seed_of_their_own(cp):
    def draw():
        cp.random.seed(5)
        return cp.random.normal(0, 1, (2, 3), cp.float32), cp.random.randint(0, 9, 4, dtype="i1")

    (a, b), (again, _) = draw(), draw()
    assert (a.dtype, a.shape, b.dtype, cp.random.rand().shape) == ("f4", (2, 3), "i1", ())
    assert cp.array_equal(a, again)


def test_the_decorators_of_testing_run_each_dtype_on_both_modules(cp, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cp)
    seen = []

    @cp.testing.for_float_dtypes(no_float16=True)
    @cp.testing.numpy_cupy_allclose()
    def test(error, xp, dtype):
        seen.append((xp.__name__, dtype))
        return cp.testing.shaped_arange((2,), xp, dtype) + error * (xp is cp)

    test(0)
    assert seen == [(xp, dtype) for dtype in (np.float64, np.float32) for xp in ("cupy", "numpy")]
    with pytest.raises(AssertionError, match="dtype is float64"):
        test(1)


def test_gpuops_own_operators_take_and_give_these_arrays(cp, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cp)
    x = cp.asarray(HOST)
    for _ in range(2):  # the second would come from the launch cache
        cp.testing.assert_array_equal(gpuops.ops.add(x[1:], x[:2]), HOST[1:] + HOST[:2])
