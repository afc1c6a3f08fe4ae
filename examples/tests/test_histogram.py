"""An ordinary CuPy test. Under `gpuops run` it needs no GPU, and its kernel is sanitized."""

import cupy
import numpy as np
from kernels.histogram import histogram


def test_histogram():
    data = np.random.default_rng(0).integers(0, 256, 1000, np.uint8)
    counts = histogram(cupy.asarray(data))
    assert np.array_equal(counts.get(), np.bincount(data, minlength=256))
