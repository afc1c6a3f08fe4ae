"""Plans a sum of products of two tensors as a batched GEMM.

Strides alone give each axis its part. So `matmul`, its transposes and its gradients are one job.
"""

import math
from typing import NamedTuple

from gpuops.catalog.contraction.tiles import (
    LEFT,
    OUT,
    RIGHT,
    choose_tile,
    has_vectors,
    layout_of,
    spacing,
    tile_axes,
    tiled_kernel,
)
from gpuops.core.geometry import ceil_divide, grid_of
from gpuops.core.kernel import Step, in_turn
from gpuops.core.spec import Shape
from gpuops.core.strides import broadcast_strides, contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    Dimension,
    Operand,
    choose_index_bits,
    count_of,
    merged,
    pack_indices,
    pack_walk,
)
from gpuops.engines.summation import bind_sum_of_rows
from gpuops.numerics.dtypes import compute_dtype

_ONE_ELEMENT = Dimension(1, (0, 0, 0))
_FULL_EXTENT = 32  # an axis that fills a small tile
_MAX_PARTIALS = 1 << 20  # enough partial results to occupy a GPU
_MIN_SLICE_DEPTH, _MAX_SLICES = 256, 1024
_SLICE_GRAIN = 16  # whole slabs, which also keeps each slice aligned


class SplitK(NamedTuple):
    slices: int
    depth: int  # of one slice


def split_k(results: int, depth: int) -> SplitK:
    """Splits a long K with few results across blocks. Layouts have no say in the order."""
    wanted = min(depth // _MIN_SLICE_DEPTH, _MAX_PARTIALS // max(results, 1), _MAX_SLICES)
    if wanted <= 1:
        return SplitK(1, depth)
    slice_depth = ceil_divide(depth, wanted * _SLICE_GRAIN) * _SLICE_GRAIN
    return SplitK(ceil_divide(depth, slice_depth), slice_depth)


def _take(axes: list[Dimension], *, absent_from: int) -> Dimension:
    """Removes the one of them that best suits a tile, among those that an operand lacks."""

    def merit(axis: Dimension) -> tuple[int, float]:
        return min(axis.extent, _FULL_EXTENT), -min(map(spacing, axis.strides))

    candidates = [axis for axis in axes if not axis.strides[absent_from]]
    if not candidates:
        return _ONE_ELEMENT
    return axes.pop(axes.index(max(candidates, key=merit)))


def _extents(shape: Shape, operand: Operand) -> Shape:
    """With 1 for the axes that the operand lacks."""
    return tuple(n if stride else 1 for n, stride in zip(shape, operand.strides, strict=True))


class Product:
    """The operands' strides run along `shape`. The axes that `out` lacks are summed.

    Axes merge where they can. So a batch of matrices times one matrix is a single tall GEMM.
    """

    def __init__(self, shape: Shape, out: Operand, left: Operand, right: Operand) -> None:
        self._shape = shape
        self._arrange(out, left, right)
        # The kernel's stores coalesce along a row. Swapping the factors transposes the result.
        if spacing(self._rows.strides[OUT]) < spacing(self._columns.strides[OUT]):
            self._arrange(out, right, left)
        self._results = math.prod(_extents(shape, out))
        self.split = split_k(self._results, self._depth.extent)
        products = count_of(self._batch) * self.split.slices
        self.tile = choose_tile(left.dtype, self._rows.extent, self._columns.extent, products)

    def _arrange(self, *operands: Operand) -> None:
        strides = zip(*(operand.strides for operand in operands), strict=True)
        axes = list(map(Dimension, self._shape, strides))
        self._operands, self._batch = operands, merged([axis for axis in axes if axis.strides[OUT]])
        self._columns = _take(self._batch, absent_from=LEFT)
        self._rows = _take(self._batch, absent_from=RIGHT)
        summed = [axis for axis in axes if not axis.strides[OUT]]
        summed.sort(key=lambda axis: sum(map(abs, axis.strides)))  # whichever factor comes first
        self._segments = [Dimension(0, (0, 0, 0))] if 0 in self._shape else merged(summed)
        self._depth = _take(self._segments, absent_from=OUT)

    def bind(self) -> Step:
        if self.split.slices == 1:
            return self._launch()
        (out, *factors), kept = self._operands, _extents(self._shape, self._operands[OUT])
        dtype = compute_dtype(out.dtype)
        partials = Tensor((self.split.slices, self._results), dtype, device=out.tensor.device)
        dense = broadcast_strides(kept, contiguous_strides(kept), len(kept))
        first = Product(self._shape, Operand(partials, dense, dtype), *factors)._launch()
        return in_turn(first, bind_sum_of_rows(partials, out, kept), scratch=[partials])

    def _launch(self) -> Step:
        out, left, right = self._operands
        rows, columns, depth, segments = self._rows, self._columns, self._depth, self._segments
        summed = tuple(1 if step else n for n, step in zip(self._shape, out.strides, strict=True))
        index_bits = max(
            choose_index_bits(summed, [out]),
            *(choose_index_bits(_extents(self._shape, op), [op]) for op in self._operands),
        )

        def outer_strides(operand: int) -> list[int]:
            return [axis.strides[operand] for axis in (*self._batch, *segments)]

        slice_stride = self._results if self.split.slices > 1 else 0
        row_starts = [rows.strides[OUT], slice_stride, *outer_strides(OUT)]
        product = pack_indices(
            index_bits,
            *(rows.extent, columns.extent, depth.extent, self.split.depth),
            *(rows.strides[OUT], columns.strides[OUT], slice_stride),
            has_vectors(out, columns.strides[OUT], row_starts),
            *layout_of(left, rows.strides[LEFT], depth.strides[LEFT], outer_strides(LEFT)),
            *layout_of(right, columns.strides[RIGHT], depth.strides[RIGHT], outer_strides(RIGHT)),
        )
        tiles = tile_axes(self.tile, rows, columns, self._batch)
        walks = [pack_walk(walk, index_bits) for walk in (tiles, segments or [_ONE_ELEMENT])]
        return tiled_kernel("product", self.tile, left.dtype, out.dtype, index_bits).bind(
            grid_of(count_of(tiles), self.split.slices),
            (self.tile.threads,),
            (out.tensor, left.tensor, right.tensor, product, *walks),
        )
