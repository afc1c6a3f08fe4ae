"""Wrappers of CuPy's kernels, which are made before any check begins."""

import cupy as cp
import numpy as np

import gpuops

SOURCE = """extern "C" __global__ void scale(const float* x, float* y, float a, long long n) {
    long long i = blockIdx.x * 64LL + threadIdx.x;
    if (i < n END) y[i] = a * x[i];
}"""
KERNELS = {end: cp.RawKernel(SOURCE.replace("END", end), "scale") for end in ("", "+ 1", "- 1")}
CENTRE = cp.ElementwiseKernel("T x, T total, int64 n", "T y", "y = x - total / n", "centre")
TOTAL = cp.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total", "double")


def into(end):
    def launch(x, a, y):
        KERNELS[end](((x.size + 63) // 64,), (64,), (x, y, np.float32(a), x.size))

    return launch


def returning(end):
    def wrapper(x, a):
        assert isinstance(x, cp.ndarray)
        assert type(a) is float
        y = cp.empty(x.shape, x.dtype)
        into(end)(x, a, y)
        return y

    return wrapper


def centre(x):
    return CENTRE(x, TOTAL(x, axis=1, keepdims=True), x.shape[1])


def show(report):
    print(report.device, *(found.kind for found in report.failures))
    if report.failures:
        print(report.failures[0].inputs[0].shape)


def check(launch, **options):
    signature = "x: f32[N], a: f32 -> y: f32[N]"
    report = gpuops.check(
        launch, np.multiply, signature=signature, where="N in (1, 7, 64, 70)", **options
    )
    assert "not-sanitized" not in [found.kind for found in report.warnings], report
    show(report)
