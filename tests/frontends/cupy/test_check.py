"""`check` with launchers that use CuPy, on the CPU device and on the stand-in for a GPU."""

import os
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.compiler.cccl import cupy_headers
from gpuops.compiler.driver import probe_driver
from gpuops.errors import UsageError
from tests.cuda_stand_in import ON_PATH
from tests.frontends.cupy.hiding import WITHOUT_CUPY

PROGRAMS = Path(__file__).with_name("programs")
needs_cupy = pytest.mark.skipif(not cupy_headers(), reason="needs CuPy")


@pytest.fixture
def printed(python, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROGRAMS), prepend=os.pathsep)

    def run(script, device="cpu"):
        result = python("-c", script, GPUOPS_DEVICE=device)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


@needs_cupy
def test_real_cupys_kernels_run_on_the_cpu_device_and_cupy_is_whole_afterwards(printed):
    script = """from checked import *
state = lambda: [dict(vars(each)) for each in (cp, cp.RawKernel, cp.ElementwiseKernel)]
before = state()
check(into(""))
check(into("+ 1"))
check(returning(""), arrays="cupy")
check(returning("- 1"), arrays="cupy")
show(gpuops.check(centre, lambda x: x - x.mean(1, keepdims=True), arrays="cupy",
                  signature="x: f32[M, N] -> f32[M, N]", where="M <= 3, 1 <= N <= 40"))
assert all(old[name] is new[name] for old, new in zip(before, state()) for name in old)
assert "torch" not in __import__("sys").modules"""
    expected = ["cpu", "cpu out-of-bounds", "(1,)", "cpu", "cpu unwritten", "(1,)", "cpu"]
    assert printed(script) == expected


@needs_cupy
def test_for_a_gpu_they_are_sanitized_first(printed, monkeypatch):
    if not ((driver := probe_driver()) and driver.devices):
        monkeypatch.setenv("PYTHONPATH", str(ON_PATH), prepend=os.pathsep)
    script = """from checked import *
check(into(""))
check(returning(""), arrays="cupy")
check(returning("+ 1"), arrays="cupy")"""
    assert printed(script, "cuda") == ["cuda:0", "cuda:0", "cpu out-of-bounds", "(1,)"]


def test_without_cupy_a_launcher_imports_ours_and_huge_sizes_are_probed(printed):
    script = f"""{WITHOUT_CUPY}
import sys, numpy as np, gpuops
from functools import cache
@cache
def kernel():
    import cupy
    return cupy.RawKernel('''extern "C" __global__ void negate(float* x, float* y, size_t n) {{
        int i = blockIdx.x * 256 + threadIdx.x; if (i < (long long)n) y[i] = -x[i]; }}''', "negate")
def negate(x):
    import cupy
    y = cupy.zeros_like(x)
    kernel()((-(-x.size // 256),), (256,), (cupy.ascontiguousarray(x).ravel(), y, x.size))
    return y
report = gpuops.check(negate, np.negative, signature="x: f32[N] -> f32[N]", arrays="cupy")
print(report.ok, *(found.kind for found in report.warnings), "cupy" in sys.modules)"""
    assert printed(script) == ["True index-overflow False"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"arrays": "pytorch"}, "did you mean 'torch'"),
        ({"arrays": "torch", "layouts": "reversed"}, "no negative strides"),
        ({"arrays": "cupy", "signature": "x: f8e4m3[N] -> f32[N]"}, "no arrays of float8"),
    ],
)
def test_what_a_library_cannot_hold_is_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        gpuops.check(print, np.negative, **options)
