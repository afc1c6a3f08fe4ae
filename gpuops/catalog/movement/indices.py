"""The indices of `take` and `scatter_add`: checking them, and grouping the equal ones."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import strides_of
from gpuops.catalog.reductions.sorting import bind_sort
from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import Kernel, Step, in_turn, sibling
from gpuops.core.shape_rules import with_extent
from gpuops.core.spec import Shape
from gpuops.core.tensor import Tensor
from gpuops.core.walk import index_dtype, merge_dimensions, pack_walk
from gpuops.engines.cuda_source import instantiate
from gpuops.engines.integers import integer_type
from gpuops.errors import IndexRangeError
from gpuops.numerics.dtypes import Array, integer_range

_THREADS = 256


def check_range(indices: Array, extent: int, axis: int, prefix: str = "") -> None:
    if (is_bad := np.asarray((indices < -extent) | (indices >= extent))).any():
        first = tuple(map(int, np.unravel_index(is_bad.argmax(), indices.shape)))
        raise IndexRangeError(
            f"{prefix}indices{list(first) or ''} is {indices[first]}, which is out of range for "
            f"axis {axis}, of extent {extent}"
        )


def fit_indices(
    x: Array, indices: Array, *others: Array, shapes: Sequence[Shape], axis: int
) -> tuple[Array, ...]:
    """For the suite: folds the indices into range. Negative ones stay negative."""
    extent = shapes[0][axis]
    if 0 < extent <= integer_range(indices.dtype)[1]:
        indices = np.where(indices < 0, ~(~indices % extent), indices % extent)
    return x, indices, *others


@cache
def _kernel(index_bits: int) -> Kernel:
    source, index = Path(__file__).with_suffix(".cu"), index_dtype(index_bits)
    return instantiate(source, f"indices{index_bits}", Index=index, threads=_THREADS)


def bind_positions(
    name: str, indices: Tensor, shape: Shape, axis: int, index_bits: int
) -> tuple[Tensor, Step]:
    """The indices as contiguous positions along that axis of the shape, and what fills them.

    The host waits for the verdict on their range, so a bad one stops all later launches. That
    synchronises, so a call cannot be captured in a CUDA graph.
    """
    index = index_dtype(index_bits)
    positions = Tensor(indices.shape, index, device=indices.device)
    is_bad = Tensor((), np.int32, device=indices.device)
    walk = merge_dimensions(indices.shape, [strides_of(positions), strides_of(indices)])
    find_positions = _kernel(index_bits).bind(
        (ceil_divide(indices.size, _THREADS),),
        (_THREADS,),
        (
            *(positions, indices, integer_type(indices.dtype)),
            *(is_bad, index.type(shape[axis]), pack_walk(walk, index_bits)),
        ),
    )

    def check_indices() -> None:
        is_bad.set(0)
        find_positions()
        if is_bad.get():
            check_range(indices.get(), shape[axis], axis, f"{name}: ")

    return positions, in_turn(check_indices, scratch=[positions, is_bad])


class Segments(NamedTuple):
    """Along the axis, `order[starts[t] : starts[t + 1]]` says where the positions t are, rising."""

    sorted_positions: Tensor
    order: Tensor
    starts: Tensor


def bind_segments(positions: Tensor, axis: int, extent: int) -> tuple[Segments, Step]:
    index, device = positions.dtype, positions.device
    ordered, order, starts = segments = Segments(
        Tensor(positions.shape, index, device=device),
        Tensor(positions.shape, np.int64, device=device),
        Tensor(with_extent(positions.shape, axis, extent + 1), index, device=device),
    )
    index_bits, strides = 8 * index.itemsize, strides_of(ordered)
    targets = with_extent((0,) * starts.ndim, axis, 1)
    walk = merge_dimensions(
        starts.shape, [strides_of(starts), with_extent(strides, axis, 0), targets]
    )
    kernel = _kernel(index_bits)
    find_starts = sibling(kernel, f"{kernel.name}_starts").bind(
        (ceil_divide(starts.size, _THREADS),),
        (_THREADS,),
        (
            *(starts, ordered, index.type(ordered.shape[axis]), index.type(strides[axis])),
            pack_walk(walk, index_bits),
        ),
    )
    sort = bind_sort(positions, ordered, order, axis)
    return segments, in_turn(sort, find_starts, scratch=segments)
