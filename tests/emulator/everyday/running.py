from pathlib import Path

import numpy as np

import gpuops
from tests.helpers import on_device

KERNELS = Path(__file__).parent / "kernels"


def runner(file, options=()):
    """Launches a file's kernels on host arrays, and gives those back as the kernel left them."""

    def run(name, grid, block, *arguments, shared_mem=0, device=None):
        kernel = gpuops.Kernel.from_file(KERNELS / file, name, options)
        given = [_argument(each, device) for each in arguments]
        kernel(np.atleast_1d(grid), np.atleast_1d(block), given, shared_mem=shared_mem)
        return [each.get() for each in given if isinstance(each, gpuops.Tensor)]

    return run


def _argument(value, device):
    if isinstance(value, np.ndarray) and value.ndim:
        return on_device(value, device)
    return {int: np.int32, float: np.float32}.get(type(value), lambda same: same)(value)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def integers(*shape, dtype=np.int32, low=-100, high=100, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def blank(*shape, dtype=np.float32):
    """An output that holds no right answer yet."""
    return np.full(shape, 111, dtype)
