"""Functions for `--using`, as a user of CuPy writes them."""

import cupy
from cupy import add  # noqa: F401

SOURCE = """extern "C" __global__ void negate(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __int_as_float(__float_as_int(x[i]) ^ 1 << 31);
}
extern "C" __global__ void no_tail(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = fabsf(x[i]);
}"""
MODULE = cupy.RawModule(code=SOURCE)


def launch(name, x):
    y = cupy.empty(x.shape, x.dtype)
    if x.size:
        arguments = (cupy.ascontiguousarray(x), y, cupy.int32(x.size))
        MODULE.get_function(name)((-(-x.size // 64),), (64,), arguments)
    return y


def negative(x):
    return launch("negate", x)


def abs(x):
    return launch("no_tail", x)


def floor(x):
    return cupy.empty_like(x)
