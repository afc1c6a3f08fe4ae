"""Puts a misuse of the asynchronous units into words."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuops.emulator.async_units.state import MAX_COUNT, MISUSE, Misuse
from gpuops.emulator.async_units.tensor_maps import ElementType
from gpuops.emulator.native.abi import Cluster, Launch, Thread, ThreadState
from gpuops.emulator.native.async_abi import MAX_MBARRIERS, MAX_TRANSFERS, Mbarrier
from gpuops.emulator.native.sites import Site
from gpuops.emulator.ptx.syntax import Location

UNSUPPORTED = "unsupported"  # a kind that is the CPU device's limit, and no fault of the kernel's
_SHOWN_WAITS = 6
_BYTES = (
    "the bytes given to expect_tx must equal those of the phase's copies; a tensor copy counts its "
    "whole box, in bounds or not"
)
_ARRIVALS = "mbarrier.init's count must equal the arrivals of one phase"
_TOO_FEW = f"{_ARRIVALS}; if it does, the others may be waiting with the wrong parity"
_PARITY = (
    "nothing has arrived in this phase, so check the parity and the arrival counts. The parity is "
    "0 at first and flips at each use of an mbarrier, but a producer's wait for an empty stage "
    "starts from 1"
)
_OVERTAKEN = (
    "phases have gone by that no wait saw, so the arrivals ran ahead: the count is too low, or "
    "those threads passed a wait of their own too early, as with a parity that does not flip"
)


class Wording(NamedTuple):
    """In the problem, `{value}` is the thread's fault address, and `{place}` what lies there."""

    kind: str
    problem: str
    hint: str


_WORDINGS = {
    Misuse.STUCK_AT_MBARRIER: Wording("barrier", "deadlock (this mbarrier wait can never end)", ""),
    Misuse.NO_MBARRIER: Wording(
        "barrier",
        "use of an mbarrier that is not initialised (at {place})",
        "one thread runs mbarrier.init, and the others pass __syncthreads() before they use it; "
        "nothing else may write to its 8 bytes",
    ),
    Misuse.BAD_COUNT: Wording(
        "barrier", "mbarrier arrival count of {value}", f"it must be from 1 to {MAX_COUNT:,}"
    ),
    Misuse.BAD_BYTE_COUNT: Wording(
        "barrier", f"mbarrier byte count past {MAX_COUNT:,}", "split the copies over more phases"
    ),
    Misuse.EXTRA_ARRIVAL: Wording(
        "barrier",
        "more arrivals than an mbarrier's phase takes",
        f"{_ARRIVALS}, and a stage must not be refilled before its last phase is waited for; "
        "a wait with the wrong parity lets a thread through a phase early",
    ),
    Misuse.EXTRA_BYTES: Wording(
        "barrier", "more bytes in flight than an mbarrier's phase expects", _BYTES
    ),
    Misuse.COMPLETES: Wording(
        "barrier", "arrival with .noComplete that completes a phase", _ARRIVALS
    ),
    Misuse.ABANDONED: Wording(
        "barrier",
        "mbarrier invalidated or initialised again while it tracks a copy",
        "wait for its phase first",
    ),
    Misuse.SPLIT_COPY: Wording(
        "fault",
        "copy whose mbarrier is in the block of rank {value}, and its destination in another",
        "map both addresses to the same rank",
    ),
    Misuse.BAD_MASK: Wording(
        "out-of-bounds",
        "multicast to the ranks {value:#b}, which the cluster does not all have,",
        "the mask has a bit for each block of the cluster that gets the copy",
    ),
    Misuse.NULL_COPY: Wording("out-of-bounds", "bulk copy through a null pointer", ""),
    Misuse.BAD_SIZE: Wording(
        "misaligned",
        "bulk copy of {value} bytes",
        "its size must be a multiple of 16; copy the rest with plain loads and stores",
    ),
    Misuse.MISALIGNED_COPY: Wording(
        "misaligned",
        "misaligned bulk copy (an address is {value} modulo 16)",
        "its source and its destination must both start on 16 bytes",
    ),
    Misuse.MISALIGNED_TILE: Wording(
        "misaligned",
        "misaligned tensor copy (its shared address is {value} modulo 128)",
        "declare the tile with alignas(128), or with alignas(1024) if it is swizzled",
    ),
    Misuse.MISALIGNED_BOX: Wording(
        "misaligned",
        "misaligned tensor copy (its box starts at {value} modulo 16 bytes)",
        "the innermost coordinate times the element's size must be a multiple of 16",
    ),
    Misuse.NEGATIVE_STORE: Wording(
        "out-of-bounds",
        "tensor store at the coordinate -{value}",
        "only a load may start before the tensor; a store may reach past its end",
    ),
    Misuse.MISPLACED_MAP: Wording(
        "fault",
        "tensor map where TMA cannot read it (at {place})",
        "pass it as a `const __grid_constant__ CUtensorMap`, and take that parameter's address, or "
        "keep it on 64 bytes in global or constant memory",
    ),
    Misuse.BAD_MAP: Wording(
        "fault",
        "invalid tensor map (at {place})",
        "make it with gpuops.TensorMap. After tensormap.replace, its address, its strides and a "
        "row of its box must be multiples of 16 bytes, and that row must fit the swizzle",
    ),
    Misuse.WRONG_RANK: Wording(
        "fault",
        "tensor copy whose map has another rank, {value}",
        "give the instruction one coordinate for each dimension of the map",
    ),
    Misuse.BAD_REDUCTION: Wording(
        "fault",
        "tensor reduction that is not defined for {type}",
        "see the PTX ISA's table for cp.reduce.async.bulk.tensor",
    ),
    Misuse.STUCK_FOR_REGISTERS: Wording(
        "barrier",
        "deadlock (setmaxnreg.inc asks for more than is left of the block's {value:,} registers)",
        "lower the counts, so that those of all the warps fit together",
    ),
    Misuse.WRONG_DIRECTION: Wording(
        "fault",
        "setmaxnreg that goes the wrong way from {value} registers",
        ".inc cannot lower the count, and .dec cannot raise it",
    ),
    Misuse.NO_ROOM: Wording(
        UNSUPPORTED,
        f"a block with more than {MAX_MBARRIERS:,} mbarriers or {MAX_TRANSFERS:,} copies in flight",
        "",
    ),
}


class Explanation(NamedTuple):
    thread: Thread  # whom to blame
    wording: Wording
    details: list[str]
    others: list[str]  # other lines that have a part in it


class _Wait(NamedTuple):
    first: Thread
    threads: int
    rank: int


def explain(
    launch: Launch,
    sites: Sequence[Site],
    failed: Thread,
    place_of: Callable[[int], str],
    line_of: Callable[[Location], list[str]],
) -> Explanation:
    waits: list[_Wait] = []
    suspect = failed
    if failed.operation in (Misuse.STUCK_AT_MBARRIER, Misuse.STUCK_FOR_REGISTERS):
        waits = sorted(_waits(launch, sites), key=lambda wait: _doubt(wait.first, sites))
        own = next(wait for wait in waits if wait.rank == launch.cluster_rank)
        suspect, failed = waits[0].first, own.first
        waits = [wait for wait in waits if wait is not own]
    wording, value = _WORDINGS[Misuse(failed.operation)], failed.fault_address
    type = ElementType(min(value, max(ElementType))).name
    problem = wording.problem.format(value=value, place=place_of(value), type=type)
    wording = wording._replace(problem=problem, hint=wording.hint or _likeliest_cure(suspect))

    others = []
    if (barrier := _mbarrier_of(failed, sites)) and barrier.arrival_site not in (
        0,
        failed.site + 1,
    ):
        others += ["the last arrival was", *line_of(sites[barrier.arrival_site - 1].location)[-1:]]
    for thread, count, rank in waits[:_SHOWN_WAITS]:
        where = f" in the block of rank {rank}" if rank != launch.cluster_rank else ""
        others.append(
            f"meanwhile {count} {'thread waits' if count == 1 else 'threads wait'}{where}"
        )
        others += line_of(sites[thread.site].location)[-1:]
        others += [f"  {line}" for line in _state(thread, sites, place_of)]
    return Explanation(failed, wording, [*_state(failed, sites, place_of)], others)


def _mbarrier_of(thread: Thread, sites: Sequence[Site]) -> Mbarrier | None:
    has_one = sites[thread.site].kind == MISUSE and thread.offered
    return Mbarrier.from_address(thread.offered) if has_one else None


def _waits(launch: Launch, sites: Sequence[Site]) -> Iterator[_Wait]:
    blocks = Cluster.from_address(launch.cluster).threads[: launch.cluster_size]
    for rank, address in enumerate(blocks):
        groups = defaultdict(list)
        for thread in (Thread * launch.thread_count).from_address(address):
            if thread.state != ThreadState.DONE:
                barrier = thread.offered if _mbarrier_of(thread, sites) else 0
                groups[sites[thread.site].location, barrier].append(thread)
        yield from (_Wait(threads[0], len(threads), rank) for threads in groups.values())


def _missing_bytes(barrier: Mbarrier) -> int:
    return int(barrier.expected_bytes - barrier.arrived_bytes - barrier.bytes_in_flight)


def _doubt(thread: Thread, sites: Sequence[Site]) -> int:
    """A phase that has begun and cannot end is likelier the cause than one that has not begun."""
    if sites[thread.site].kind != MISUSE:
        return 4
    if not (barrier := _mbarrier_of(thread, sites)) or barrier.unseen_phases:
        return 0
    return 1 if not barrier.pending else 2 if barrier.pending < barrier.expected else 3


def _likeliest_cure(thread: Thread) -> str:
    if not thread.offered:
        return ""
    barrier = Mbarrier.from_address(thread.offered)
    if barrier.unseen_phases:
        return _OVERTAKEN
    if not barrier.pending and _missing_bytes(barrier):
        return _BYTES
    return _TOO_FEW if barrier.pending < barrier.expected else _PARITY


def _state(thread: Thread, sites: Sequence[Site], place_of: Callable[[int], str]) -> Iterator[str]:
    if barrier := _mbarrier_of(thread, sites):
        arrivals = f"{barrier.expected - barrier.pending:,} of {barrier.expected:,} arrivals"
        copied = barrier.arrived_bytes + barrier.bytes_in_flight
        has_bytes = copied or barrier.expected_bytes
        sizes = f", and copies of {copied:,} bytes where it expects {barrier.expected_bytes:,}"
        yield (
            f"the mbarrier at {place_of(barrier.address)} is in phase {barrier.phase} (parity "
            f"{barrier.phase % 2}), with {arrivals}{sizes if has_bytes else ''}"
        )
