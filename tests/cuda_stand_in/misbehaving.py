"""For `--load`: operators that go wrong at some sizes, and only off the CPU device."""

import os
import resource
import signal
import time

import numpy as np

import gpuops
from tests.helpers import kernel

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

FAULTS, CRASHES, HANGS = 11, 12, 13
COPY = kernel(
    "const int* x, int* out, int n, long long shift",
    "if (threadIdx.x < n) out[threadIdx.x + shift] = x[threadIdx.x];",
)


def launch(x, out):
    size = None if x.device.is_cpu else x.size
    if size == CRASHES:
        os.abort()
    if size == HANGS:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # like a wait for a GPU
        time.sleep(600)
    COPY((1,), (32,), (x, out, np.int32(x.size), (size == FAULTS) << 30))


for name, sizes in {
    "misbehaving": (3, FAULTS, CRASHES, HANGS, 30, 31),
    "hanging": (HANGS,),
}.items():
    gpuops.register(
        gpuops.Operator(
            name,
            launch,
            lambda x: x,
            inputs=["x"],
            dtypes=["int32"],
            reference=np.positive,
            tolerance=gpuops.Tolerance(),
            shapes=[[(size,)] for size in sizes],
        )
    )
