"""The speed of the CPU device's tensor cores."""

import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gpuops
from benchmarks.suite.rows import Row
from gpuops.emulator.options import sanitizing

_SIZE, _TILE = 512, 128


def gemm(_: Path) -> Iterator[Row]:
    kernel = gpuops.Kernel.from_file(Path(__file__).with_name("gemm.cu"))
    a, b = np.random.default_rng(0).normal(size=(2, _SIZE, _SIZE)).astype(np.float16)
    for device in ("cpu", "cpu:sm_80"):
        tensors = [gpuops.Tensor(a.shape, a.dtype, device=device).allocate() for _ in range(3)]
        for tensor, values in zip(tensors, (a, b), strict=False):
            tensor.set(values)
        arguments = *tensors, np.int32(_SIZE), np.int32(_SIZE)
        with sanitizing():
            launch = kernel.bind((_SIZE // _TILE,) * 2, (256,), arguments)
            seconds = min(timeit.repeat(launch, timer=time.process_time, number=1, repeat=6)[1:])
        np.testing.assert_allclose(tensors[2].get(), a.astype(float) @ b, rtol=1e-3, atol=1e-3)
        work = f"A float16 `mma` GEMM, {_SIZE} cubed, sanitized, on `{device}`"
        yield Row(work, "0.5 s of CPU", f"{seconds:.2f} s", seconds < 0.5)
