"""Functions for `--using`. Those up to `concat` are right, and each of the rest has one fault."""

from math import exp  # noqa: F401 (a helper, which `__all__` keeps out)

import numpy as np

RIGHT = ["add", "leaky_relu", "matmul", "reshape", "split", "concat"]
__all__ = ["abs", "ceil", "flip", "floor", "negative", "sqrt", "square", "subtract", "trunc"]
__all__ += RIGHT

add = np.add


def leaky_relu(x, *, negative_slope):
    return np.where(x > 0, x, x * np.float32(negative_slope))


def matmul(a, b):
    """It takes no attributes."""
    return (a.astype(float) @ b.astype(float)).astype(a.dtype)


def reshape(x, shape):
    return x.reshape(shape)


def split(x, sizes, axis):
    sizes = [x.shape[axis] - sum(sizes) - 1 if size < 0 else size for size in sizes]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def concat(xs, axis):
    return np.concatenate(xs, axis)


def subtract(x, y):
    return np.where(x - y > 3, 3, x - y)


def abs(x):
    return np.abs(x).astype(np.complex64)


def negative(x):
    return np.negative(x, out=x)


def floor(x):
    return np.floor(x).reshape(1, -1)


def ceil(x):
    raise RuntimeError("not written yet")


ceil.__signature__ = 0  # so that inspect finds none, as for PyTorch's own functions


def trunc(x):
    np.trunc(x)


def square(x):
    return x * x, x


def sqrt(x):
    np.lib.stride_tricks.as_strided(x, (x.size + 1,), (x.itemsize,))[-1] = 0
    return np.sqrt(x)


def flip(x, axis):
    """It takes every second element for one that follows the last."""
    strides = [step // 2 for step in x.strides] if x.strides[-1:] == (8,) else x.strides
    return np.flip(np.lib.stride_tricks.as_strided(x, strides=strides), axis)
