"""Runs a short kernel on the CPU under the sanitizer."""

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import sanitizing
from tests.helpers import kernel, on_device

SIZE = 256
PREAMBLE = "#define ALL 0xffffffffu\n"


def run(body, threads=64, blocks=1, preamble="", **launch):
    """`x` counts from 1, `z` holds zeros, and `y` and `s` are unwritten. `n` is 40.

    The body starts on line 5. Returns `y`.
    """
    x = on_device(np.arange(1, SIZE + 1, dtype=np.int32), "cpu")
    z = on_device(np.zeros(SIZE, np.int32), "cpu")
    y = gpuops.Tensor(SIZE, np.int32, device="cpu").allocate()
    probe = kernel(
        "int* x, int* y, int* z, int n",
        "const int t = threadIdx.x, b = blockIdx.x, lane = t % 32, i = b * blockDim.x + t;\n"
        f"__shared__ __align__(16) int s[{SIZE}];\n{body}",
        PREAMBLE + preamble,
    )
    with sanitizing():
        probe((blocks,), (threads,), (x, y, z, np.int32(40)), **launch)
    return y.get()


def finding(body, **options):
    with pytest.raises(gpuops.KernelFault) as caught:
        run(body, **options)
    return caught.value
