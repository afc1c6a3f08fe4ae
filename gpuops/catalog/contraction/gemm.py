"""Launches a batched GEMM on either core. The device's half is in batched.cuh."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuops.catalog.contraction.mma_tiles import mma_inputs, takes_either_major
from gpuops.catalog.contraction.packing import Packer
from gpuops.catalog.contraction.tiles import (
    LEFT,
    OUT,
    RIGHT,
    FactorLayout,
    Tile,
    choose_tile,
    layout_of,
    result_fields,
    tile_axes,
)
from gpuops.core.geometry import ceil_divide, grid_of
from gpuops.core.kernel import Argument, Step
from gpuops.core.shape_rules import with_extent
from gpuops.core.views import View
from gpuops.core.walk import (
    Dimension,
    Operand,
    choose_index_bits,
    count_of,
    pack_indices,
    pack_walk,
)
from gpuops.numerics.dtypes import is_float8

ONE_ELEMENT = Dimension(1, (0, 0, 0))

_MAX_PARTIALS = 1 << 20  # enough partial results to occupy a GPU
_MIN_SLICE_DEPTH, _MAX_SLICES = 256, 1024
_SLICE_GRAIN = 16  # whole vectors of any dtype, and whole blocks of any tensor core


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


class Gemm(NamedTuple):
    """Each axis has a stride in the result and in both factors. `segments` are summed too."""

    operands: Sequence[Operand]
    rows: Dimension
    columns: Dimension
    depth: Dimension
    batch: Sequence[Dimension] = ()
    segments: Sequence[Dimension] = ()
    tf32: bool = False

    @property
    def results(self) -> int:
        return count_of([self.rows, self.columns, *self.batch])

    @property
    def split(self) -> SplitK:
        return split_k(self.results, self.depth.extent)

    @property
    def tile(self) -> Tile:
        extents = self.rows.extent, self.columns.extent, count_of(self.batch) * self.split.slices
        return choose_tile(self.operands[LEFT].tensor, self.tf32, *extents)

    def bind(self, job: str, *arguments: Argument) -> Step:
        """Under split-K the result must be dense, with room for each slice's after the first."""
        packer = Packer()
        gemm = self._loadable(LEFT, packer)._loadable(RIGHT, packer)
        return packer.then(gemm._launch(job, arguments))

    @property
    def _axes(self) -> list[Dimension]:
        return [self.rows, self.columns, self.depth, *self.batch, *self.segments]

    def _outer_strides(self, operand: int) -> list[int]:
        return [axis.strides[operand] for axis in (*self.batch, *self.segments)]

    def _layout(self, factor: int) -> FactorLayout:
        own = self.rows if factor == LEFT else self.columns
        strides = own.strides[factor], self.depth.strides[factor], self._outer_strides(factor)
        return layout_of(self.operands[factor], *strides)

    def _loadable(self, factor: int, packer: Packer) -> "Gemm":
        """With a copy in place of that factor, unless the core can read it as it is."""
        (tensor, _, dtype), layout = self.operands[factor], self._layout(factor)
        inputs = mma_inputs(dtype, tensor.device.capability, self.tf32)
        is_k_major = layout.is_denser_down or not takes_either_major(dtype)
        is_fit = layout.has_vectors and layout.is_denser_down == is_k_major and inputs != "tf32"
        if is_fit if inputs else not is_float8(dtype):
            return self

        # An axis along which the factor repeats stays so, unless it is to be the dense one.
        axes, dense = self._axes, 2 if is_k_major else factor - LEFT
        moving = {i for i, axis in enumerate(axes) if axis.strides[factor] or not axis.extent}
        kept = [*sorted(moving - {dense}, key=lambda i: -abs(axes[i].strides[factor])), dense]
        shape = tuple(axes[i].extent for i in kept)
        source = View(tensor, shape, tuple(axes[i].strides[factor] * dtype.itemsize for i in kept))
        copy = packer.packed(source, tf32=inputs == "tf32", widens=not inputs)
        for i, stride in zip(kept, copy.strides, strict=True):
            strides = with_extent(axes[i].strides, factor, stride // copy.itemsize)
            axes[i] = axes[i]._replace(strides=strides)
        operands = list(self.operands)
        operands[factor] = Operand.broadcast(copy, copy.ndim)
        (rows, columns, depth, *outer), count = axes, len(self.batch)
        return Gemm(operands, rows, columns, depth, outer[:count], outer[count:], self.tf32)

    def _index_bits(self) -> int:
        def needed(axes: Sequence[Dimension], operand: int) -> int:
            strides = tuple(axis.strides[operand] for axis in axes)
            along = self.operands[operand]._replace(strides=strides)
            return choose_index_bits(tuple(axis.extent for axis in axes), [along])

        own = ([axis for axis in self._axes if axis.strides[i]] for i in (OUT, LEFT, RIGHT))
        return max(needed([self.depth, *self.segments], OUT), *map(needed, own, (OUT, LEFT, RIGHT)))

    def _launch(self, job: str, arguments: Sequence[Argument]) -> Step:
        rows, columns, split, tile = self.rows, self.columns, self.split, self.tile
        index_bits, layouts = self._index_bits(), (self._layout(LEFT), self._layout(RIGHT))
        strides = rows.strides[OUT], columns.strides[OUT], self.results * (split.slices > 1)
        fields = pack_indices(
            index_bits,
            *(rows.extent, columns.extent, self.depth.extent, split.depth, columns.strides[OUT]),
            *result_fields(self.operands[OUT], *strides, self._outer_strides(OUT)),
            *(field for layout in layouts for field in layout),
        )
        tiles = tile_axes(tile, rows, columns, self.batch)
        walks = [pack_walk(walk, index_bits) for walk in (tiles, self.segments or [ONE_ELEMENT])]
        dtypes = [operand.dtype for operand in self.operands]
        is_k_major = [
            layout.is_denser_down or not takes_either_major(dtypes[LEFT]) for layout in layouts
        ]
        return tile.kernel(job, dtypes, index_bits, is_k_major).bind(
            grid_of(count_of(tiles), split.slices),
            (tile.threads,),
            (*(operand.tensor for operand in self.operands), fields, *walks, *arguments),
            shared_mem=tile.shared_bytes,
        )
