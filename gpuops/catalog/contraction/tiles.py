"""The host's half of the GEMM core: which tile to use, and how its factors lie."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gpuops.core.kernel import Kernel
from gpuops.core.walk import VECTOR_BYTES, Dimension, Operand, index_dtype, merged
from gpuops.engines.cuda_source import instantiate
from gpuops.numerics.dtypes import DType, compute_dtype

TILE_NAMES = ("small", "large")
OUT, LEFT, RIGHT = range(3)  # the order of an axis's strides

_MIN_LARGE_BLOCKS = 64  # blocks: with fewer, over half of an H100 would idle


class Tile(NamedTuple):
    name: str
    side: int
    rows: int  # that each thread keeps
    columns: int

    @property
    def threads(self) -> int:
        return self.side**2 // (self.rows * self.columns)

    def covering(self, extent: int) -> int:
        return -(-extent // self.side)


def choose_tile(dtype: DType, rows: int, columns: int, products: int) -> Tile:
    # 8 x 8 doubles would take all of a thread's registers.
    large = Tile("large", 64, 4, 4) if dtype.itemsize == 8 else Tile("large", 128, 8, 8)
    blocks = products * large.covering(rows) * large.covering(columns)
    if min(rows, columns) >= large.side // 2 and blocks >= _MIN_LARGE_BLOCKS:
        return large
    # A thread's columns fill a whole vector.
    return Tile("small", 32, 2, 8) if dtype.itemsize == 2 else Tile("small", 32, 4, 4)


def tile_axes(
    tile: Tile, rows: Dimension, columns: Dimension, batch: Sequence[Dimension]
) -> list[Dimension]:
    """The walk `Tiles` of tiles.cuh."""

    def in_tiles(axis: Dimension, *position: int) -> Dimension:
        steps = tuple(tile.side * stride for stride in (*axis.strides, *position))
        return Dimension(tile.covering(axis.extent), steps)

    others = [Dimension(axis.extent, (*axis.strides, 0, 0)) for axis in batch]
    axes = [in_tiles(columns, 0, 1), in_tiles(rows, 1, 0), *others]
    return merged(axes) or [Dimension(1, (0,) * 5)]


def spacing(stride: int) -> float:
    """For finding the densest axis, which one that repeats a value is not."""
    return abs(stride) or math.inf


def has_vectors(operand: Operand, stride: int, others: Sequence[int]) -> bool:
    return stride == 1 and operand.is_aligned(VECTOR_BYTES // operand.dtype.itemsize, others)


def layout_of(factor: Operand, across: int, down: int, others: Sequence[int]) -> list[int]:
    """The struct `Layout` of tiles.cuh, from all the factor's strides."""
    is_denser_down = spacing(down) < spacing(across)
    dense, sparse = (down, across) if is_denser_down else (across, down)
    return [across, down, is_denser_down, has_vectors(factor, dense, [sparse, *others])]


@cache
def tiled_kernel(job: str, tile: Tile, dtype: DType, out: DType, index_bits: int) -> Kernel:
    """`job` names the header that holds the kernel."""
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"{job}_{dtype}{'_partial' * (out != dtype)}_{tile.name}{index_bits}",
        Path(__file__).with_name(f"{job}.cuh"),
        T=dtype,
        Real=compute_dtype(dtype),
        Out=out,
        Index=index_dtype(index_bits),
        side=tile.side,
        rows=tile.rows,
        columns=tile.columns,
    )
