"""Maps a reduction to blocks and threads. The device's half is in reduction.cuh.

Long rows are split across blocks, and a second kernel reduces the partial results. The plan depends
only on shapes, strides and alignment, so every device adds in the same order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from gpuops.core.geometry import ceil_divide, power_of_two
from gpuops.core.spec import MAX_RANK
from gpuops.core.walk import VECTOR_BYTES, Dimension, Operand, count_of

ROW_THREADS, COLUMN_THREADS = 256, 128
WARP, BATCH = 32, 4  # as in team.cuh and batches.cuh
_SECTOR_BYTES = 32
_COLUMN_TEAM = 8  # leaves 256 bytes of each row to a block
FULL_DEVICE = 1 << 18  # threads; an H100 holds 270,336
_MAX_SERIAL = 128  # terms that one thread merges in turn, which keeps rounding errors small
_MIN_SLICE = 64  # loads; with fewer, writing a slice's state and reading it back would show
SMALL = 1 << 14  # elements, up to which latency counts and not bandwidth

ReductionPath = Literal["rows", "columns", "strided", "partials"]


class Stage(NamedTuple):
    """One launch. Each output's terms are split into `slices`, with `team` threads for each."""

    path: ReductionPath
    kept: Sequence[Dimension]  # strides in the source, and in the target
    terms: Sequence[Dimension]  # strides in the source, and in a term's position
    team: int
    slices: int

    @property
    def outputs(self) -> int:
        return count_of(self.kept)

    @property
    def length(self) -> int:
        return count_of(self.terms)


def plan_stages(
    path: ReductionPath, kept: Sequence[Dimension], terms: Sequence[Dimension], itemsize: int
) -> Iterator[Stage]:
    """A stage with several slices leaves a state for each, and the next one reduces those."""
    while (stage := _plan_stage(path, kept, terms, itemsize)).slices > 1:
        dense = [count_of(kept[:position]) for position in range(len(kept))]
        pairs = list(zip(kept, dense, strict=True))
        yield stage._replace(kept=[Dimension(n, (source, at)) for (n, (source, _)), at in pairs])
        kept = [Dimension(n, (at, target)) for (n, (_, target)), at in pairs]
        path, terms = "partials", [Dimension(stage.slices, (stage.outputs, 0))]
    yield stage


def merge_depth(length: int) -> int:
    """The most merges with other terms that one of `length` passes through, in any layout."""
    # Its thread's turn, the ends of a row that hold no whole vector, and its team.
    per_stage = _MAX_SERIAL + 2 * VECTOR_BYTES + int(math.log2(ROW_THREADS))
    depth, rest = 0, length
    while rest > 1:
        depth, rest = depth + min(rest, per_stage), ceil_divide(rest, _MIN_SLICE)
    return min(depth, max(length - 1, 0))


def fastest_path(
    x: Operand, kept: Sequence[Dimension], terms: Sequence[Dimension]
) -> ReductionPath:
    """Vectors along a dense reduced axis (rows) or kept axis (columns), else scalar loads."""
    lanes = VECTOR_BYTES // x.dtype.itemsize

    def is_whole_vectors(row: Dimension, *others: Dimension) -> bool:
        starts = [dim.strides[0] for dim in others if dim.extent > 1]
        return row.strides[0] == 1 and row.extent % lanes == 0 and x.is_aligned(lanes, starts)

    if count_of(terms) >= lanes:
        # The kernel finds the aligned part of a row by itself, if the row is in one piece.
        is_one_piece = len(terms) == 1 and terms[0].strides[0] == 1
        if is_one_piece or is_whole_vectors(*terms, *kept):
            return "rows"
    return "columns" if count_of(terms) and is_whole_vectors(*kept, *terms) else "strided"


def _plan_stage(
    path: ReductionPath, kept: Sequence[Dimension], terms: Sequence[Dimension], itemsize: int
) -> Stage:
    lanes = VECTOR_BYTES // itemsize
    jobs = count_of(kept) // (lanes if path == "columns" else 1)
    terms_per_load = lanes if path == "rows" else 1
    loads = ceil_divide(count_of(terms), terms_per_load)
    # The threads for each job.
    needed = ceil_divide(loads, _MAX_SERIAL // terms_per_load)
    to_fill = min(ceil_divide(FULL_DEVICE, jobs), ceil_divide(loads, BATCH))

    # Neighbouring threads must read neighbouring bytes, be they of one output or of several.
    if path == "columns":
        team = min(power_of_two(to_fill, needed), _COLUMN_TEAM)
    elif path == "partials" and jobs == 1:
        team = ROW_THREADS
    elif path == "rows" or jobs == 1 or abs(terms[0].strides[0]) < abs(kept[0].strides[0]):
        for_a_sector = min(loads, _SECTOR_BYTES // (terms_per_load * itemsize))
        # One batch for each thread up to a warp, and two where they must meet at barriers.
        by_length = min(loads // BATCH, WARP), loads // (2 * BATCH)
        team = min(power_of_two(for_a_sector, *by_length, needed), ROW_THREADS)
        if needed <= team:  # so its bits do not depend on how many rows come with it
            return Stage(path, kept, terms, team, 1)
    elif path == "partials" or jobs * loads <= SMALL:
        team = min(power_of_two(to_fill, needed), max(ROW_THREADS // power_of_two(jobs), BATCH))
    else:
        team = 1

    # Another launch takes about as long as four batches.
    worthwhile = 1 if loads <= 4 * BATCH * team else loads // max(2 * BATCH * team, _MIN_SLICE)
    slices = max(ceil_divide(needed, team), min(ceil_divide(to_fill, team), worthwhile), 1)
    # Slices are one more dimension to walk. Only a GEMM's split-K partials can lack room.
    return Stage(path, kept, terms, team, slices if len(kept) < MAX_RANK else 1)
