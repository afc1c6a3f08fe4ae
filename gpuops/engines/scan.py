"""Inclusive prefix sums along any axis, in a fixed order. The device's half is in scan.cuh,
and for long rows in look_back.cuh.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from gpuops.core.geometry import ceil_divide, power_of_two
from gpuops.core.kernel import BoundKernel, Kernel, Step, in_turn, sibling
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    allows_vectors,
    choose_index_bits,
    count_of,
    index_dtype,
    merge_dimensions,
    pack_indices,
    pack_walk,
)
from gpuops.engines.cuda_source import CUDA_FOLDER, instantiate
from gpuops.engines.elementwise import bind_zeros
from gpuops.engines.reduction import kept_shape, summing
from gpuops.engines.stages import BATCH, FULL_DEVICE, SMALL, WARP
from gpuops.numerics.dtypes import DType

_THREADS = 256
# A tile is what a team scans at once. Each adds a rounding to the sum that it carries on.
_MAX_TILES = 256
_MIN_SEGMENT = 64  # elements
_PACKS = {"rows": BATCH, "strided": 2 * BATCH}  # that a thread holds while its block looks back


class Scan(NamedTuple):
    path: Literal["rows", "columns", "strided"]
    along: Dimension  # strides in x, and in the result
    kept: Sequence[Dimension]
    lanes: int  # the rows that one team scans
    team: int
    segment: int

    @property
    def looks_back(self) -> bool:
        """Whether each segment is a block's, in one pass."""
        return self.team == _THREADS

    @property
    def rows(self) -> int:
        return count_of(self.kept)

    @property
    def segments(self) -> int:
        return ceil_divide(self.along.extent, self.segment)


def plan_scan(x: Tensor, out: Tensor, axis: int) -> Scan:
    operands = [Operand.broadcast(tensor, x.ndim) for tensor in (x, out)]
    along = Dimension(x.shape[axis], tuple(op.strides[axis] for op in operands))
    kept = merge_dimensions(kept_shape(x.shape, [axis]), [op.strides for op in operands])
    lanes, rows = VECTOR_BYTES // out.itemsize, x.size // along.extent

    def is_dense(row: Dimension, *others: Dimension) -> bool:
        outer = [dim for dim in others if dim.extent > 1]
        return row.strides == (1, 1) and allows_vectors(operands, lanes, row, outer)

    def with_teams(path: Literal["rows", "strided"], per_thread: int) -> Scan:
        team = min(power_of_two(ceil_divide(along.extent, per_thread)), WARP)
        segment = _segment(along.extent, team * per_thread, rows * team)
        if segment < along.extent:
            team, segment = _THREADS, _THREADS * per_thread * _PACKS[path]
        return Scan(path, along, kept, 1, team, segment)

    if is_dense(along, *kept):
        return with_teams("rows", lanes)
    if kept[0].extent % lanes == 0 and is_dense(*kept, along):
        return Scan("columns", along, kept, lanes, 1, _segment(along.extent, 1, rows // lanes))
    if rows == 1 or x.size <= SMALL or abs(along.strides[0]) < abs(kept[0].strides[0]):
        return with_teams("strided", 1)
    return Scan("strided", along, kept, 1, 1, _segment(along.extent, 1, rows))


def _segment(length: int, tile: int, threads: int) -> int:
    """Splitting a row costs a look-back or a second read, so it is for long rows, or too few."""
    tiles = ceil_divide(length, tile)
    if tiles > (_MAX_TILES if threads * BATCH >= FULL_DEVICE else _MAX_TILES // 4):
        to_fill = ceil_divide(tiles * threads, FULL_DEVICE)
        tiles = min(max(to_fill, 2 * BATCH, ceil_divide(_MIN_SEGMENT, tile)), _MAX_TILES)
    return tiles * tile


def scan_depth(length: int) -> int:
    """The most additions that a term passes through on its way to a result, in any layout."""
    # Its pack, its team, the tiles with those of a ragged end, and the three that join them.
    # A look-back is shallower: under 40 within a tile, and 7 for each level of its tree.
    per_segment = min(length, 2 * VECTOR_BYTES + int(math.log2(WARP)) + _MAX_TILES + 3)
    if length <= _MIN_SEGMENT:
        return per_segment
    return per_segment + scan_depth(ceil_divide(length, _MIN_SEGMENT))


def bind_scan(x: Tensor, out: Tensor, axis: int) -> Step:
    """`out` must not be empty. It may be x itself."""
    scan = plan_scan(x, out, axis)
    if scan.looks_back:
        return _bind_look_back(scan, x, out)
    if scan.segments == 1:
        return _launch(scan, x, out)
    totals = Tensor((scan.segments, scan.rows), summing(x.dtype, out.dtype).real, device=x.device)
    return in_turn(
        _launch(scan, x, out, totals=totals),
        bind_scan(totals, totals, 0),
        _launch(scan, x, out, running=totals),
        scratch=[totals],
    )


def _launch(
    scan: Scan, x: Tensor, out: Tensor, totals: Tensor | None = None, running: Tensor | None = None
) -> BoundKernel:
    """Given `totals`, it fills those and leaves `out` alone."""
    jobs, rows = [], 1
    for position, (extent, strides) in enumerate(scan.kept):
        step = 1 if position else scan.lanes
        jobs.append(Dimension(extent // step, tuple(step * s for s in (*strides, rows, 0))))
        rows *= extent
    if scan.segments > 1:
        starts = (scan.segment * stride for stride in scan.along.strides)
        jobs.append(Dimension(scan.segments, (*starts, rows, scan.segment)))
    count = rows // scan.lanes * scan.segments
    per_block = min(_THREADS // scan.team, count)

    index_bits, adding = _index_bits(x, out), summing(x.dtype, out.dtype)
    kernels = _kernels(adding.element, adding.real, adding.out, index_bits)
    return kernels[scan.path == "columns"].bind(
        (ceil_divide(count, per_block),),
        (scan.team, per_block),
        (
            *(None if totals else out, totals, x, running, *adding.constants),
            *(_axis(scan, index_bits), pack_walk(jobs, index_bits)),
        ),
    )


def _bind_look_back(scan: Scan, x: Tensor, out: Tensor) -> Step:
    """The first launch clears the nodes, which hold a sum and a flag each."""
    tiles, index_bits, adding = scan.segments, _index_bits(x, out), summing(x.dtype, out.dtype)
    starts = (scan.segment * stride for stride in scan.along.strides)
    # The levels of a row's tree shrink by a warp each.
    jobs, count = [Dimension(tiles, (*starts, 0, scan.segment))], tiles + tiles // (WARP - 1)
    for extent, strides in scan.kept:
        jobs.append(Dimension(extent, (*strides, count, 0)))
        count *= extent
    nodes = Tensor((1 + count, adding.real.itemsize // 2), "uint32", device=x.device)
    packs = _PACKS[scan.path]
    lanes = scan.segment // (_THREADS * packs)
    launch = _look_back(adding.element, adding.real, adding.out, index_bits, lanes, packs).bind(
        (count_of(jobs),),
        (WARP, _THREADS // WARP),
        (out, nodes, x, *adding.constants, _axis(scan, index_bits), pack_walk(jobs, index_bits)),
    )
    return in_turn(bind_zeros(nodes), launch, scratch=[nodes])


def _index_bits(x: Tensor, out: Tensor) -> int:
    return choose_index_bits(x.shape, [Operand.broadcast(t, x.ndim) for t in (x, out)])


def _axis(scan: Scan, index_bits: int) -> np.generic:
    fields = scan.along.extent, scan.segment, *scan.along.strides, scan.rows, scan.path == "rows"
    return pack_indices(index_bits, *fields)


@cache
def _look_back(
    element: DType, real: DType, out: DType, index_bits: int, lanes: int, packs: int
) -> Kernel:
    return instantiate(
        CUDA_FOLDER / "look_back.cu",
        f"scan_{element}_tiles{index_bits}",
        T=element,
        Real=real,
        Out=out,
        Index=index_dtype(index_bits),
        threads=_THREADS,
        lanes=lanes,
        packs=packs,
    )


@cache
def _kernels(element: DType, real: DType, out: DType, index_bits: int) -> tuple[Kernel, Kernel]:
    """For rows and for columns, from one compile."""
    rows, columns = (f"scan_{element}_{path}{index_bits}" for path in ("rows", "columns"))
    kernel = instantiate(
        CUDA_FOLDER / "scan.cu",
        rows,
        columns_name=columns,
        T=element,
        Real=real,
        Out=out,
        Index=index_dtype(index_bits),
        threads=_THREADS,
    )
    return kernel, sibling(kernel, columns)
