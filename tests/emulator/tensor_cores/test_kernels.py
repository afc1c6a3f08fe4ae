"""Whole kernels. Their inputs are small integers, so every target must give the exact product."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import sanitizing
from tests.conftest import ROOT
from tests.emulator.everyday.running import integers
from tests.helpers import on_device

KERNELS = Path(__file__).with_name("kernels.cu")


def run(kernel, grid, threads, inputs, out, *sizes, device=None):
    tensors = [on_device(values, device) for values in (*inputs, np.zeros_like(out))]
    with sanitizing():
        kernel(grid, (threads,), (*tensors, *map(np.int32, sizes)))
    np.testing.assert_array_equal(tensors[-1].get(), out)


def test_a_pipelined_gemm():
    a, b = integers(128, 96, low=-4, high=5), integers(96, 256, low=-4, high=5)
    kernel = gpuops.Kernel.from_file(ROOT / "benchmarks/suite/gemm.cu")
    run(kernel, (2, 1), 256, [a.astype("f2"), b.astype("f2")], (a @ b).astype("f2"), 256, 96)


@pytest.mark.parametrize(
    ("types", "inputs", "sums"),
    [
        ("half, half, float, 16, 16, 16", "f2", "f4"),
        ("half, half, half, 32, 8, 16", "f2", "f2"),
        ("__nv_bfloat16, __nv_bfloat16, float, 8, 32, 16", "bfloat16", "f4"),
        ("float, precision::tf32, float, 16, 16, 8", "f4", "f4"),
        ("double, double, double, 8, 8, 4", "f8", "f8"),
        ("signed char, signed char, int, 16, 16, 16", "i1", "i4"),
    ],
)
def test_wmma_through_its_header(types, inputs, sums):
    a, b, c = (integers(32, 32, low=-4, high=5, seed=seed) for seed in range(3))
    kernel = gpuops.Kernel.from_file(KERNELS, f"scaled_gemm<{types}>")
    given = [a.astype(inputs), b.T.astype(inputs, order="C"), c.astype(sums)]
    run(kernel, (1,), 64, given, (2 * (a @ b) + c).astype(sums).T)


def test_an_accumulator_feeds_the_next_product_through_registers():
    a, b, c = (integers(16, 16, low=-2, high=3, seed=seed) for seed in range(3))
    kernel, halves = gpuops.Kernel.from_file(KERNELS, "chain"), [x.astype("f2") for x in (a, b, c)]
    run(kernel, (1,), 32, halves, (np.maximum(a @ b.T, 0) @ c.T).astype("f4"))
