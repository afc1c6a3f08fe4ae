"""Kernels given as text, which `gpuops run` and pytest both run."""

import textwrap

import numpy as np

SOURCE = textwrap.dedent(
    """
    extern "C" __global__ void count(int* total) {
        *total += threadIdx.x;
    }

    extern "C" __global__ void overrun(int* total) {
        total[threadIdx.x] = 1;
    }
    """
)


def launch(name, threads=2):
    import cupy

    cupy.RawKernel(SOURCE, name)((1,), (threads,), (cupy.zeros(1, np.int32),))


if __name__ == "__main__":
    import contextlib

    for arguments in [("count", 3), ("overrun",), ("overrun",), ("overrun", 2048)]:
        with contextlib.suppress(RuntimeError):
            launch(*arguments)
