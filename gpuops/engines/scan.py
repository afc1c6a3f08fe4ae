"""Inclusive prefix sums along any axis, in one pass and a fixed order. The device's half is in
scan.cuh, and for long axes in look_back.cuh.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from gpuops.core.geometry import ceil_divide, power_of_two
from gpuops.core.kernel import Kernel, Step, in_turn, sibling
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
_MAX_STEPS = 256  # of a team along a whole row. Each adds a rounding to the sum that it carries on.
_PACKS = {"rows": BATCH, "strided": 2 * BATCH, "columns": 2 * BATCH}  # a thread's, of a tile
_RADIX = {"row": WARP, "column": _THREADS // WARP}  # of the tree that tiles look back through


class Scan(NamedTuple):
    path: Literal["rows", "columns", "strided"]
    along: Dimension  # strides in x, and in the result
    kept: Sequence[Dimension]
    lanes: int  # the elements in one access
    team: int  # the threads of a block that share a row
    tiles: Literal["row", "column"] | None = None  # if each block takes one, and looks back

    @property
    def jobs(self) -> list[Dimension]:
        """The rows, or for columns their vectors."""
        (extent, strides), *outer = self.kept
        step = self.lanes if self.path == "columns" else 1
        return [Dimension(extent // step, tuple(step * stride for stride in strides)), *outer]

    @property
    def step(self) -> int:
        """How far along a team gets with one access each."""
        return self.team * (self.lanes if self.path == "rows" else 1)

    @property
    def segment(self) -> int:
        """The part of a row that one team scans."""
        return self.step * _PACKS[self.path] if self.tiles else self.along.extent

    @property
    def segments(self) -> int:
        return ceil_divide(self.along.extent, self.segment)

    @property
    def is_long(self) -> bool:
        """For one team. A look-back costs a launch, so it is for long rows, or too few."""
        fills_the_device = count_of(self.jobs) * self.team * BATCH >= FULL_DEVICE
        return self.along.extent > self.step * (_MAX_STEPS if fills_the_device else _MAX_STEPS // 4)


def plan_scan(x: Tensor, out: Tensor, axis: int) -> Scan:
    operands = [Operand.broadcast(tensor, x.ndim) for tensor in (x, out)]
    along = Dimension(x.shape[axis], tuple(op.strides[axis] for op in operands))
    kept = merge_dimensions(kept_shape(x.shape, [axis]), [op.strides for op in operands])
    lanes = VECTOR_BYTES // out.itemsize

    def is_dense(row: Dimension, *others: Dimension) -> bool:
        outer = [dim for dim in others if dim.extent > 1]
        return row.strides == (1, 1) and allows_vectors(operands, lanes, row, outer)

    def along_rows(path: Literal["rows", "strided"], lanes: int) -> Scan:
        team = min(power_of_two(ceil_divide(along.extent, lanes)), WARP)
        scan = Scan(path, along, kept, lanes, team)
        return scan._replace(team=_THREADS, tiles="row") if scan.is_long else scan

    def down_columns(path: Literal["columns", "strided"], lanes: int) -> Scan:
        scan = Scan(path, along, kept, lanes, 1)
        across = min(power_of_two(count_of(scan.jobs)), WARP)
        return scan._replace(team=_THREADS // across, tiles="column") if scan.is_long else scan

    if is_dense(along, *kept):
        return along_rows("rows", lanes)
    if kept[0].extent % lanes == 0 and is_dense(*kept, along):
        return down_columns("columns", lanes)
    if count_of(kept) == 1 or x.size <= SMALL or abs(along.strides[0]) < abs(kept[0].strides[0]):
        return along_rows("strided", 1)
    return down_columns("strided", 1)


def scan_depth(length: int) -> int:
    """The most additions that a term passes through on its way to a result, in any layout."""
    # Its pack, its team, the steps with those of a ragged end, and the two that join them.
    # A look-back is shallower: under 40 within a tile, and at most 9 for each level of its tree.
    return min(length, 2 * VECTOR_BYTES + int(math.log2(WARP)) + _MAX_STEPS + 2)


def bind_scan(x: Tensor, out: Tensor, axis: int) -> Step:
    """`out` must not be empty. It may be x itself."""
    scan, adding = plan_scan(x, out, axis), summing(x.dtype, out.dtype)
    bits = choose_index_bits(x.shape, [Operand.broadcast(t, x.ndim) for t in (x, out)])
    types = adding.element, adding.real, adding.out, bits
    fields = scan.along.extent, scan.segment, *scan.along.strides, scan.path == "rows"
    jobs, count = _walk(scan), count_of(scan.jobs)
    arguments = x, *adding.constants, pack_indices(bits, *fields), pack_walk(jobs, bits)
    if not scan.tiles:
        teams, kernel = min(_THREADS // scan.team, count), _kernels(*types)[scan.path == "columns"]
        return kernel.bind((ceil_divide(count, teams),), (scan.team, teams), (out, *arguments))

    sum_bytes = adding.real.itemsize * (scan.lanes if scan.path == "columns" else 1)
    words = (sum_bytes + min(sum_bytes, VECTOR_BYTES)) // 4  # its flag is padded to their alignment
    across = _THREADS // scan.team
    nodes = Tensor((1 + count * _tree_size(scan), words), "uint32", device=x.device)
    launch = _look_back(*types, scan.tiles, scan.lanes, _PACKS[scan.path]).bind(
        (ceil_divide(count, across) * scan.segments,),
        (WARP, _THREADS // WARP) if scan.tiles == "row" else (across, scan.team),
        (out, nodes, *arguments),
    )
    return in_turn(bind_zeros(nodes), launch, scratch=[nodes])


def _tree_size(scan: Scan) -> int:
    assert scan.tiles
    return scan.segments + scan.segments // (_RADIX[scan.tiles] - 1)


def _walk(scan: Scan) -> list[Dimension]:
    """`Jobs` of scan.cuh. Where rows have tiles, each of those is a job."""
    if scan.tiles != "row":
        return [Dimension(extent, (*strides, 0, 0)) for extent, strides in scan.jobs]
    starts = (scan.segment * stride for stride in scan.along.strides)
    walk, nodes = [Dimension(scan.segments, (*starts, 0, scan.segment))], _tree_size(scan)
    for extent, strides in scan.jobs:
        walk.append(Dimension(extent, (*strides, nodes, 0)))
        nodes *= extent
    return walk


@cache
def _look_back(
    element: DType, real: DType, out: DType, index_bits: int, tiles: str, lanes: int, packs: int
) -> Kernel:
    return instantiate(
        CUDA_FOLDER / "look_back.cu",
        f"scan_{element}_{tiles}_tiles{index_bits}",
        header=f"{tiles}_tiles.cuh",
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
