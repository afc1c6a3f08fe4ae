"""An excused cause passes, and the sanitizer goes on to the next."""

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import launching
from tests.helpers import kernel, on_device

THREE_BUGS = kernel(
    "int* out",
    """__shared__ int first, second, unwritten[2];
    first = threadIdx.x;
    second = threadIdx.x + 1;
    __syncthreads();
    if (out[64]) unwritten[out[64]] = 1;
    out[threadIdx.x] = first + second + unwritten[threadIdx.x % 2];""",
)


def test_each_cause_is_excused_alone():
    out, excused, seen = on_device(np.zeros(65, np.int32), "cpu"), (), []
    for _ in range(3):
        with launching(sanitize=True, excused=excused), pytest.raises(gpuops.KernelFault) as raised:
            THREE_BUGS((1,), (64,), (out,))
        excused += (raised.value.cause,)
        seen.append((raised.value.kind, raised.value.cause[1][0].line))
    assert sorted(seen) == [("race", 3), ("race", 4), ("uninitialised", 7)]
    with launching(sanitize=True, excused=excused):
        THREE_BUGS((1,), (64,), (out,))
    assert (out.get()[:64] == 63 + 64).all()
