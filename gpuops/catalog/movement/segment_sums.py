"""Plans a scatter as a sort and a segmented sum, for `scatter_add` and for `take`'s gradient."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import index_bits_for, strides_of
from gpuops.catalog.movement.indices import bind_positions, bind_segments
from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import Kernel, Step, in_turn, sibling
from gpuops.core.shape_rules import with_extent
from gpuops.core.spec import Shape
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.views import View
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    index_dtype,
    merge_dimensions,
    pack_indices,
    pack_walk,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.numerics.dtypes import DType, compute_dtype, is_float, unsigned_dtype

_THREADS, _CHUNK = 256, 256
_MIN_CHUNKS = 4  # a shorter list is not worth their launch
CHUNKED_FROM = _MIN_CHUNKS * _CHUNK


def is_elementwise(x_rank: int, indices_rank: int, updates_rank: int) -> bool:
    """Whether each update has an index of its own. At rank 1 both forms are the same."""
    return x_rank == indices_rank == updates_rank > 1


class _Scatter(NamedTuple):
    """Both forms as one. Along the axis lies a list of positions for each row, or one for all."""

    lists: Shape
    totals: Shape  # of the lists' chunks
    entries: list[Dimension]  # of a list, in the updates
    row_strides: list[Shape]  # of the updates, the lists and the totals, with 0 along the axis


def _plan_scatter(shape: Shape, indices: Tensor, updates: Tensor, axis: int) -> _Scatter:
    if is_elementwise(len(shape), indices.ndim, updates.ndim):
        lists, stop = indices.shape, axis + 1
    else:
        lists, stop = with_extent((1,) * len(shape), axis, indices.size), axis + indices.ndim
    strides, listed = strides_of(updates), updates.shape[axis:stop]
    entries = merge_dimensions(listed, [contiguous_strides(listed), strides[axis:stop]])
    totals = with_extent(shape, axis, lists[axis] // _CHUNK)
    rows = [with_extent(_repeating(own), axis, 0) for own in (lists, totals)]
    return _Scatter(lists, totals, entries, [(*strides[:axis], 0, *strides[stop:]), *rows])


def _repeating(shape: Shape) -> Shape:
    """The strides of a contiguous array that is broadcast."""
    return tuple(step * (n != 1) for n, step in zip(shape, contiguous_strides(shape), strict=True))


def _walk(
    plan: _Scatter, x: Tensor, updates: Tensor, out: Tensor, axis: int
) -> tuple[int, list[Dimension]]:
    """The elements that a thread takes, and the walk over such packs."""
    starts = _repeating(with_extent(plan.lists, axis, out.shape[axis] + 1))
    strides = [strides_of(out), strides_of(x), starts, *plan.row_strides]
    row, *outer = dimensions = merge_dimensions(out.shape, strides)
    lanes = VECTOR_BYTES // out.itemsize
    steps = [dim.strides[1] for dim in plan.entries if dim.extent > 1]
    moved = {0: out, 1: x, 3: updates}
    if not (
        row.strides == (1, 1, 0, 1, 0, 1)
        and all(count % lanes == 0 for count in (row.extent, *steps))
        and all(
            Operand.broadcast(tensor, tensor.ndim).is_aligned(lanes, [d.strides[i] for d in outer])
            for i, tensor in moved.items()
        )
    ):
        return 1, dimensions
    return lanes, [Dimension(row.extent // lanes, tuple(lanes * s for s in row.strides)), *outer]


def scatter_path(x: Tensor, indices: Tensor, updates: Tensor, out: Tensor, axis: int) -> str:
    plan = _plan_scatter(out.shape, indices, updates, axis := axis % out.ndim)
    path = "vector" if _walk(plan, x, updates, out, axis)[0] > 1 else "scalar"
    return path + " chunked" * (plan.lists[axis] >= CHUNKED_FROM)


@cache
def _kernel(element: DType, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"segment_sums_{element}_strided{index_bits}",
        T=element,
        Real=compute_dtype(element),
        Index=index_dtype(index_bits),
        threads=_THREADS,
        chunk=_CHUNK,
    )


def bind_scatter(
    name: str, x: Tensor | None, indices: Tensor, updates: Tensor, out: Tensor, axis: int
) -> Step:
    """x is None for zeros, and may be `out`. The updates must not be empty."""
    plan, device = _plan_scatter(out.shape, indices, updates, axis), out.device
    element = out.dtype if is_float(out.dtype) else unsigned_dtype(out.dtype)
    is_chunked = plan.lists[axis] >= CHUNKED_FROM
    totals = Tensor(plan.totals, compute_dtype(element), device=device) if is_chunked else None
    starts_shape = with_extent(plan.lists, axis, out.shape[axis] + 1)
    starts_size = Tensor(math.prod(starts_shape), np.uint8, device=device)
    index_bits = index_bits_for(x or out, indices, updates, out, starts_size)

    positions, find_positions = bind_positions(name, indices, out.shape, axis, index_bits)
    lists = View(positions, plan.lists, contiguous_strides(plan.lists, positions.itemsize))
    segments, find_segments = bind_segments(lists, axis, out.shape[axis])
    steps = [find_positions, find_segments]

    kernel = _kernel(element, index_bits)
    along = (contiguous_strides(own)[axis] for own in (starts_shape, plan.lists, plan.totals))
    common = (pack_indices(index_bits, *along), pack_walk(plan.entries, index_bits))
    if totals:
        own, chunk = strides_of(totals), with_extent((0,) * out.ndim, axis, 1)
        walk = merge_dimensions(totals.shape, [own, own, chunk, *plan.row_strides])
        sum_chunks = sibling(kernel, f"{kernel.name}_chunks").bind(
            (ceil_divide(totals.size, _THREADS),),
            (_THREADS,),
            (totals, updates, *segments[:2], *common, pack_walk(walk, index_bits)),
        )
        steps.append(in_turn(sum_chunks, scratch=[totals]))

    lanes, walk = _walk(plan, x or out, updates, out, axis)
    sum_segments = (sibling(kernel, f"{kernel.name}_vectors") if lanes > 1 else kernel).bind(
        (ceil_divide(out.size, lanes * _THREADS),),
        (_THREADS,),
        (
            *(out, x, updates, segments.starts, segments.order, totals),
            *(*common, pack_walk(walk, index_bits)),
        ),
    )
    return in_turn(*steps, sum_segments)
