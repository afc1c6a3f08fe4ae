"""Chooses a GEMM's core and tile, and fills the structs of gemm.cuh."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import has_vectors
from gpuops.catalog.contraction.mma_tiles import SMALL, MmaTile, large_mma_tile, mma_inputs
from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import Kernel
from gpuops.core.spec import MAX_RANK
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Dimension, Operand, index_dtype
from gpuops.engines.cuda_source import instantiate
from gpuops.numerics.dtypes import BFLOAT16, DType, compute_dtype

TILE_NAMES = ("small", "large")
OUT, LEFT, RIGHT = range(3)  # the order of an axis's strides

# With fewer large tiles than these, over half of an H100 would idle. On tensor cores three quarters
# may, since there the small tile waits for L2.
_MIN_LARGE_BLOCKS, _MIN_LARGE_MMA_BLOCKS = 64, 32
_GROUP = 8  # rows of tiles
_NARROW_FORMATS = (np.dtype(np.float16), BFLOAT16)  # as in `Result`


class FmaTile(NamedTuple):
    name: str
    height: int
    width: int
    rows: int  # that each thread keeps
    columns: int
    shared_bytes: int = 0  # its shared memory is static

    @property
    def threads(self) -> int:
        return self.height * self.width // (self.rows * self.columns)

    def kernel(
        self, job: str, dtypes: Sequence[DType], index_bits: int, is_k_major: Sequence[bool]
    ) -> Kernel:
        return _fma_kernel(job, self, dtypes[LEFT], dtypes[OUT], index_bits)


Tile = FmaTile | MmaTile


def choose_tile(factor: Tensor, tf32: bool, rows: int, columns: int, products: int) -> Tile:
    dtype, device = factor.dtype, factor.device
    small: Tile
    large: Tile
    if mma_inputs(dtype, device.capability, tf32):
        small, large, least = SMALL, large_mma_tile(device.max_shared_bytes), _MIN_LARGE_MMA_BLOCKS
    else:
        # A thread's columns fill a whole vector. 8 x 8 doubles would take all of its registers.
        small = FmaTile("small", 32, 32, *((2, 8) if dtype.itemsize <= 2 else (4, 4)))
        side = 64 if dtype.itemsize == 8 else 128
        large, least = FmaTile("large", side, side, side // 16, side // 16), _MIN_LARGE_BLOCKS
    blocks = products * ceil_divide(rows, large.height) * ceil_divide(columns, large.width)
    is_half_full = 2 * rows >= large.height and 2 * columns >= large.width
    return large if is_half_full and blocks >= least else small


def tile_axes(
    tile: Tile, rows: Dimension, columns: Dimension, batch: Sequence[Dimension]
) -> list[Dimension]:
    """The walk `Tiles`. Strides past the three operands' come after the row and the column.

    Blocks go down a group of a few rows of tiles before they go across. Those that run together
    then cover nearly a square, and share more of both factors in L2.
    """

    def stepping(axis: Dimension, count: int, step: int, *position: int) -> Dimension:
        strides = (*axis.strides[: RIGHT + 1], *position, *axis.strides[RIGHT + 1 :])
        return Dimension(count, tuple(step * stride for stride in strides))

    down, across = ceil_divide(rows.extent, tile.height), ceil_divide(columns.extent, tile.width)
    groups = ceil_divide(down, _GROUP) if len(batch) + 3 <= MAX_RANK else 1
    group = ceil_divide(down, groups)
    axes = [
        stepping(rows, group, tile.height, 1, 0),
        stepping(columns, across, tile.width, 0, 1),
        stepping(rows, groups, group * tile.height, 1, 0),
        *(stepping(axis, axis.extent, 1, 0, 0) for axis in batch),
    ]
    return [axis for axis in axes if axis.extent > 1] or [stepping(rows, 1, 0, 0, 0)]


def spacing(stride: int) -> float:
    """For finding the densest axis, which one that repeats a value is not."""
    return abs(stride) or math.inf


class FactorLayout(NamedTuple):
    """The struct `Layout`."""

    across: int
    down: int
    is_denser_down: bool
    has_vectors: bool


def layout_of(factor: Operand, across: int, down: int, others: Sequence[int]) -> FactorLayout:
    """From all the factor's strides."""
    is_denser_down = spacing(down) < spacing(across)
    dense, sparse = (down, across) if is_denser_down else (across, down)
    return FactorLayout(across, down, is_denser_down, has_vectors(factor, dense, [sparse, *others]))


def result_fields(
    out: Operand, row_stride: int, column_stride: int, slice_stride: int, others: Sequence[int]
) -> list[int]:
    """The struct `Result`. `others` are what else a vector's place in memory is a multiple of."""
    is_dense = has_vectors(out, column_stride, [row_stride, slice_stride, *others])
    return [row_stride, slice_stride, is_dense, (*_NARROW_FORMATS, out.dtype).index(out.dtype)]


@cache
def _fma_kernel(job: str, tile: FmaTile, dtype: DType, out: DType, index_bits: int) -> Kernel:
    """`job` names the header that holds the kernel."""
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"{job}_{dtype}{f'_to_{out}' * (out != dtype)}_{tile.name}{index_bits}",
        Path(__file__).with_name(f"{job}.cuh"),
        T=dtype,
        Real=compute_dtype(dtype),
        Out=out,
        Index=index_dtype(index_bits),
        side=tile.height,
        rows=tile.rows,
        columns=tile.columns,
    )
