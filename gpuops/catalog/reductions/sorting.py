"""A stable sort along an axis, which may keep only the first k. The device's half is sorting.cu."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import index_bits_for, strides_of
from gpuops.core.geometry import ceil_divide, power_of_two
from gpuops.core.kernel import BoundKernel, Kernel, Step, in_turn, sibling
from gpuops.core.shape_rules import with_extent
from gpuops.core.tensor import Tensor
from gpuops.core.walk import index_dtype, merge_dimensions, pack_indices, pack_walk
from gpuops.engines.cuda_source import instantiate
from gpuops.numerics.dtypes import DType, bits, is_float, unsigned_dtype

_THREADS, _ITEMS, _FAN_IN = 256, 8, 8
_WARP, _SECTOR_BYTES = 32, 32
TILE = _THREADS * _ITEMS


class _SortedRuns(NamedTuple):
    """The struct `Runs` of sorting.cu."""

    per_row: int
    span: int
    kept: int


def _plan_runs(length: int, k: int) -> list[_SortedRuns]:
    """What each launch leaves of a row. The last leaves one run."""
    spans = [min(TILE, length)]
    while spans[-1] < length:
        spans.append(min(spans[-1] * _FAN_IN, length))
    return [_SortedRuns(ceil_divide(length, span), span, min(k, span)) for span in spans]


def _field(dtype: DType, index_bits: int) -> DType:
    return np.dtype(f"u{max(dtype.itemsize, index_bits // 8)}")


@cache
def _kernel(element: DType, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"sort_{element}_strided{index_bits}",
        Bits=element,
        Field=_field(element, index_bits),
        Index=index_dtype(index_bits),
        threads=_THREADS,
        items=_ITEMS,
        fan_in=_FAN_IN,
    )


def _order(dtype: DType, field: DType, descending: bool) -> np.generic:
    sign_bit = (dtype.kind != "u") << 8 * dtype.itemsize - 1
    infinity = int(bits(np.array(np.inf, dtype))) if is_float(dtype) else 0
    numbers = np.array([sign_bit, infinity, np.iinfo(field).max * descending], field)
    return pack_indices(8 * field.itemsize, *numbers)


def bind_sort(
    x: Tensor, values: Tensor, positions: Tensor, axis: int, *, descending: bool = False
) -> Step:
    """Fills `values` and the int64 `positions`, whose extent along the axis is k, and not 0."""
    length, k = x.shape[axis], values.shape[axis]
    row_count, plan = x.size // length, _plan_runs(length, k)
    entries = [(row_count, runs.per_row, runs.kept) for runs in plan[:-1]]
    sized = (Tensor(shape, np.uint8, device=x.device) for shape in entries)
    index_bits = index_bits_for(x, values, positions, *sized)
    kernel, field = _kernel(unsigned_dtype(x.dtype), index_bits), _field(x.dtype, index_bits)
    scratch = [Tensor((*shape, 2), field, device=x.device) for shape in entries]

    strides = [strides_of(tensor) for tensor in (x, values, positions)]
    along = pack_indices(index_bits, length, k, *(own[axis] for own in strides))
    rows = pack_walk(merge_dimensions(with_extent(x.shape, axis, 1), strides), index_bits)
    stages = [
        (target, pack_indices(index_bits, *runs))
        for target, runs in zip([*scratch, None], plan, strict=True)
    ]

    width = min(power_of_two(length), TILE)
    per_tile = min(TILE // width, power_of_two(row_count))
    # The rows of a tile are read a run at a time, which should fill a sector.
    run = min(power_of_two(k, _SECTOR_BYTES // x.itemsize * (per_tile > 1)), width)
    logs = (np.int32(size.bit_length() - 1) for size in (run, per_tile, width))
    sort_tiles = kernel.bind(
        (ceil_divide(row_count, per_tile) * plan[0].per_row,),
        (max(width * per_tile // _ITEMS, _WARP),),
        (values, positions, x, *stages[0], *logs, _order(x.dtype, field, descending), along, rows),
    )
    merges = (
        sibling(kernel, f"{kernel.name}_merge").bind(
            (ceil_divide(source.size // 2, _THREADS),),
            (_THREADS,),
            (values, positions, x, *after, *before, along, rows),
        )
        for source, before, after in zip(scratch, stages, stages[1:], strict=False)
    )
    return in_turn(sort_tiles, *merges, scratch=scratch)


def bind_put_back(values: Tensor, positions: Tensor, x: Tensor, axis: int) -> BoundKernel:
    """Writes each value to its position in x. A row's positions must all differ."""
    index_bits = index_bits_for(x, values, positions)
    kernel = _kernel(unsigned_dtype(x.dtype), index_bits)
    in_x, *others = map(strides_of, (x, values, positions))
    walk = merge_dimensions(values.shape, [with_extent(in_x, axis, 0), *others])
    axis_stride = index_dtype(index_bits).type(in_x[axis])
    return sibling(kernel, f"{kernel.name}_put_back").bind(
        (ceil_divide(values.size, _THREADS),),
        (_THREADS,),
        (values, positions, x, axis_stride, pack_walk(walk, index_bits)),
    )
