"""Picks attention's kernels, and packs the structs of problem.cuh for them."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import has_rows_of_vectors
from gpuops.core.geometry import ceil_divide, grid_of, power_of_two
from gpuops.core.kernel import Kernel, Step, in_turn, sibling
from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.devices.protocol import Extents
from gpuops.engines.cuda_source import instantiate
from gpuops.engines.rowwise import struct
from gpuops.engines.tensor_cores import has_tensor_cores
from gpuops.numerics.derived_tolerances import min_subnormal
from gpuops.numerics.dtypes import DType, compute_dtype

MAX_EXTENT = 2**31 - 2**16  # of any axis: kernels count in an int, and a little past the end
PLAIN_STEP = 32
_THREADS = 128
_MIN_PADDED_SIZE, _MAX_PADDED_SIZE = 64, 256  # on tensor cores
_STATISTICS = 3  # for each query


class Tiling(NamedTuple):
    header: str
    rows: int  # of the result, for a block
    columns: int
    step: int  # keys at a time

    def grid(self, shape: Shape) -> Extents:
        batches, heads, rows, columns = shape
        tiles = ceil_divide(rows, self.rows) * ceil_divide(columns, self.columns)
        return grid_of(batches * heads * tiles)


def scale_for(size: int, scale: float | None) -> float:
    return 1 / math.sqrt(max(size, 1)) if scale is None else scale


def _plain(header: str, dtype: DType) -> Tiling:
    """A thread's sums take 64 registers."""
    return Tiling(header, 64, 512 // compute_dtype(dtype).itemsize, PLAIN_STEP)


def _forward_tiling(q: Tensor, v: Tensor) -> Tiling:
    padded = power_of_two(q.shape[-1], v.shape[-1], _MIN_PADDED_SIZE)
    if q.itemsize == 2 and padded <= _MAX_PADDED_SIZE and has_tensor_cores(q.device.capability):
        # A thread's sums take up to 128 registers, and the tiles up to 96 KB, which sm_86 has.
        return Tiling("tensor_cores", 128 if padded < _MAX_PADDED_SIZE else 64, padded, 64)
    return _plain("forward", q.dtype)


@cache
def _kernel(tiling: Tiling, dtype: DType) -> Kernel:
    return instantiate(
        Path(__file__).with_name("attention.cu"),
        f"attention_{tiling.header}_{dtype}_{tiling.columns}",
        Path(__file__).with_name(f"{tiling.header}.cuh"),
        T=dtype,
        Real=compute_dtype(dtype),
        threads=_THREADS,
        rows=tiling.rows,
        columns=tiling.columns,
        step=tiling.step,
    )


def has_vectors(tensor: Tensor) -> bool:
    return tensor.size > 0 and has_rows_of_vectors(tensor, run=tensor.shape[-1])


def _layout(tensor: Tensor, heads: int) -> np.generic:
    strides = Operand.broadcast(tensor, 4).strides
    return struct(*map(np.int64, (*strides, heads // tensor.shape[1], has_vectors(tensor))))


def _problem(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, causal: bool, scale: float
) -> np.generic:
    batches, heads, queries, value_size = out.shape
    extents = batches, heads, queries, *k.shape[2:], value_size, causal
    factor = max(abs(scale), min_subnormal(q.dtype)) if scale else 1  # -inf times it is not NaN
    return struct(
        *(_layout(tensor, heads) for tensor in (q, k, v, out)),
        *map(np.int32, extents),
        *map(compute_dtype(q.dtype).type, (np.sign(scale), factor)),
    )


def bind_forward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, causal: bool, scale: float | None
) -> Step:
    tiling, scale, shared = _forward_tiling(q, v), scale_for(q.shape[-1], scale), 0
    if tiling.header == "tensor_cores":
        shared = (tiling.rows + 2 * tiling.step) * tiling.columns * q.itemsize
        scale *= math.log2(math.e)  # for exp2
    arguments = out, q, k, v, _problem(q, k, v, out, causal, scale)
    kernel = _kernel(tiling, q.dtype)
    return kernel.bind(tiling.grid(out.shape), (_THREADS,), arguments, shared_mem=shared)


def launch_gradient(position: int, *tensors: Tensor, causal: bool, scale: float | None) -> None:
    """For q, k or v, by its `position` among the inputs."""
    q, k, v, dout, gradient = tensors
    tiling, queries = _plain("gradient", q.dtype), dout.shape[:-1]
    kernel = _kernel(tiling, q.dtype)
    statistics = Tensor((*queries, _STATISTICS), compute_dtype(q.dtype), device=q.device)
    common = (
        statistics,
        q,
        k,
        v,
        dout,
        _problem(q, k, v, dout, causal, scale_for(q.shape[-1], scale)),
    )
    target = struct(_layout(gradient, dout.shape[1]), *map(np.int32, (position, *gradient.shape)))
    first = sibling(kernel, f"{kernel.name}_statistics")
    in_turn(
        first.bind(tiling.grid((*queries, 1)), (_THREADS,), common),
        kernel.bind(tiling.grid(gradient.shape), (_THREADS,), (gradient, *common, target)),
        scratch=[statistics],
    )()
