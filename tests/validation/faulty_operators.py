"""Operators that double their input, each wrong in one way, and one that is right."""

import numpy as np

import gpuops
from gpuops.devices.discovery import get_device
from gpuops.validation.cases import cases_for
from gpuops.validation.runner import run_case
from gpuops.validation.tiers import TIERS

SOURCE = """
extern "C" __global__ void twice(float* x, float* out, long long n) {
    const long long i = blockIdx.x * 256LL + threadIdx.x;
    if (i >= n) return;
    BODY;
}
"""
BODIES = {
    "right": "out[i] = 2 * x[i]",
    "wrong_value": "out[i] = i == 4000 ? nextafterf(2 * x[i], 1e30f) : 2 * x[i]",
    "missed_tail": "if (n < 4 || i < n / 4 * 4) out[i] = 2 * x[i]",
    "unwritten": "",
    "unwritten_nan": "if (x[i] == x[i]) out[i] = 2 * x[i]",
    "stray_write": "out[i] = 2 * x[i]; if (i == n - 1) out[n] = 0",
    "changed_input": "x[i] *= 2; out[i] = x[i]",
    "flushes": 'asm("mul.ftz.f32 %0, %1, 2.0;" : "=f"(out[i]) : "f"(x[i]))',
    "loses_the_sign_of_zero": "out[i] = x[i] == 0 ? 0 : 2 * x[i]",
    "ignores_strides": "out[i] = 2 * x[i]",
    "unsupported": 'out[i] = 2 * x[i]; asm volatile("pmevent 1;")',
}


def declare(name):
    kernel = gpuops.Kernel(SOURCE.replace("BODY", BODIES[name]), "twice")

    def launch(x, out):
        kernel((-(-x.size // 256),), (256,), (x, out, np.int64(x.size)))

    return gpuops.Operator(
        name,
        launch,
        lambda x: x,
        inputs=["x"],
        dtypes=["float32"],
        reference=lambda x: 2 * x,
        tolerance=gpuops.Tolerance(ulp=0),
        strided=name == "ignores_strides",
    )


def failures(operator, only=""):
    """By case id. On the CPU, where a wild access cannot end the process."""
    found, cases = {}, [each for each in cases_for(operator, TIERS["quick"]) if only in each.id]
    assert cases
    for case in cases:
        try:
            run_case(case, get_device("cpu"), seed=0)
        except (gpuops.ValidationError, gpuops.KernelFault) as error:
            found[case.id.split("/", 2)[2]] = str(error)
    return found
