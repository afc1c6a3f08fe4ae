"""CUDA's own maths library, whose PTX leans on many instructions at once."""

import mpmath
import numpy as np
import pytest

import gpuops
from tests.helpers import kernel

WIDE, POSITIVE = gpuops.log_uniform(1e-30, 1e30, signed=True), gpuops.log_uniform(1e-30, 1e30)

# The function, its inputs, and NVIDIA's bounds in ULPs for float and double.
FUNCTIONS = {
    "sin": (mpmath.sin, WIDE, 2, 2),
    "tan": (mpmath.tan, WIDE, 4, 2),
    "log": (mpmath.log, POSITIVE, 1, 1),
    "log1p": (mpmath.log1p, POSITIVE, 1, 1),
    "expm1": (mpmath.expm1, gpuops.uniform(-20, 20), 1, 1),
    "tanh": (mpmath.tanh, gpuops.normal(0, 3), 2, 1),
    "asinh": (mpmath.asinh, WIDE, 3, 3),
    "erfc": (mpmath.erfc, gpuops.uniform(-3, 9), 4, 5),
    "cbrt": (mpmath.cbrt, POSITIVE, 1, 1),
    "rsqrt": (lambda x: 1 / mpmath.sqrt(x), POSITIVE, 2, 1),
    "tgamma": (mpmath.gamma, gpuops.uniform(0.1, 30), 5, 10),
}


@pytest.mark.parametrize(("dtype", "type"), [("float32", "float"), ("float64", "double")])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_stay_within_nvidias_bounds(name, dtype, type, make_tensor, assert_matches):
    function, domain, single, double = FUNCTIONS[name]
    x, out = make_tensor((256,), dtype, fill=domain), make_tensor((256,), dtype)
    apply = kernel(f"const {type}* x, {type}* out", f"out[threadIdx.x] = {name}(x[threadIdx.x]);")
    apply((1,), (256,), (x, out))
    with mpmath.workprec(200):
        exact = np.array([float(function(mpmath.mpf(float(each)))) for each in x.host])
    assert_matches(out, exact, ulp=single if dtype == "float32" else double)


@pytest.mark.parametrize(
    ("dtype", "header", "pair"),
    [("float16", "cuda_fp16.h", "__half2"), ("bfloat16", "cuda_bf16.h", "__nv_bfloat162")],
)
def test_packed_half_intrinsics(dtype, header, pair, make_tensor, assert_matches):
    x, y = (make_tensor((256,), dtype, fill=gpuops.uniform(1, 5)) for _ in range(2))
    out = make_tensor((256,), dtype)
    kernel(
        f"const {pair}* x, const {pair}* y, {pair}* out",
        "int i = threadIdx.x; out[i] = __hfma2(x[i], y[i], __hneg2(__hmax2(x[i], y[i])));",
        f"#include <{header}>\n",
    )((1,), (128,), (x, y, out))
    a, b = x.host.astype(np.float64), y.host.astype(np.float64)
    assert_matches(out, a * b - np.maximum(a, b), ulp=0)
