"""Prints the CPU seconds of each figure that is named, on the interpreter if that is chosen."""

import importlib
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from gpuops.compiler.program import Program
from gpuops.compiler.source import Source
from gpuops.emulator.codegen.jit import NativeKernel
from gpuops.frontends.session import EmulationSession, environment

KERNELS = importlib.import_module("tests.frontends.triton_and_torch.triton_kernels")
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def _layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return KERNELS.LayerNorm.apply(x, weight, bias, 0)


def _layer_norm_reference(x: Any, weight: Any, bias: Any) -> Any:
    return F.layer_norm(x, weight.shape, weight, bias)


_CAUSAL = partial(F.scaled_dot_product_attention, is_causal=True)
# The wrapper, its reference, and the dtype and shapes of its inputs.
_WORK: dict[str, tuple[Callable[..., Any], Callable[..., Any], Any, list[tuple[int, ...]]]] = {
    "launch": (KERNELS.add, torch.add, torch.float32, [(100,)] * 2),
    "add": (KERNELS.add, torch.add, torch.float32, [(1 << 20,)] * 2),
    "softmax": (KERNELS.softmax, partial(F.softmax, dim=1), torch.float32, [(512, 781)]),
    "layer_norm": (
        _layer_norm,
        _layer_norm_reference,
        torch.float32,
        [(512, 1024), *[(1024,)] * 2],
    ),
    "matmul": (KERNELS.matmul, torch.matmul, torch.float16, [(512, 512)] * 2),
    "attention": (KERNELS.attention, _CAUSAL, torch.float16, [(4, 512, 64)] * 3),
}


def _warm(name: str) -> float:
    wrapper, reference, dtype, shapes = _WORK[name]
    inputs = [torch.randn(shape).to(dtype) for shape in shapes]
    expected = reference(*(tensor.double() for tensor in inputs))
    tolerance = 1e-2 if dtype == torch.float16 else 1e-5
    torch.testing.assert_close(wrapper(*inputs).double(), expected, rtol=tolerance, atol=tolerance)
    number = 200 if name == "launch" else 1
    call = partial(wrapper, *inputs)
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=3)) / number


def _translation() -> float:
    """From PTX to native code, with an empty cache. The emulator's runtime is loaded already."""
    KERNELS.add(torch.ones(4), torch.ones(4))
    q = torch.ones(1, 256, 128, dtype=torch.float16)
    compiled = KERNELS.attention_kernel.warmup(q, q, q, q, 1.0, 256, 128, 128, 64, grid=(1,))
    ptx = compiled.asm["ptx"]
    with tempfile.TemporaryDirectory() as cache, environment(GPUOPS_CACHE_DIR=cache):
        start = time.process_time()
        NativeKernel(Program(Source(ptx, is_ptx=True, is_triton=True), ptx, b""), compiled.name, ())
        return time.process_time() - start


if __name__ == "__main__":
    torch.manual_seed(0)
    with nullcontext() if IS_INTERPRETED else EmulationSession().active():
        for figure in sys.argv[1:]:
            print(_translation() if figure == "translation" else _warm(figure))
