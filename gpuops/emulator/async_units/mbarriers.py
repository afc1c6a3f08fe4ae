"""`mbarrier`: a phase completes when it has all its arrivals and all the bytes that it expects.

The copies that it tracks land only then, and only for a thread whose wait has already failed once.
"""

import ctypes

from gpuops.emulator.async_units.stalls import Waited, note_progress, stall
from gpuops.emulator.async_units.state import (
    MAX_COUNT,
    Misuse,
    draft_transfer,
    drop_first,
    enqueue,
    note,
    require,
    units_at,
    units_of,
)
from gpuops.emulator.async_units.transfers import MBARRIER_SITE, CopyStage, advance
from gpuops.emulator.native.abi import VARIABLES_END, Launch, Struct, Thread
from gpuops.emulator.native.async_abi import MAX_MBARRIERS, Mbarrier, Transfer
from gpuops.emulator.native.ir import BOOL, POINTER, S64, U8, U64, Builder, Cell, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime.access import checked, passed
from gpuops.emulator.runtime.async_copies import CopyQueue, land_copies
from gpuops.emulator.runtime.clusters import address_in, rank_of
from gpuops.emulator.runtime.proxies import moment
from gpuops.emulator.sanitizer.causality import acquire, joined, released

PHASE_SHIFT = 32  # of an arrival's state, whose low bits are the pending count before it
_TAG = 0xBA77_1E75_0000_0000  # so that stray data is not taken for a record's number


def _record(units: Struct, number: Value) -> Struct:
    return Struct(Mbarrier, units.field("mbarriers")).neighbour(number)


def _index(thread: Value) -> Value:
    return Struct(Thread, thread)["index"]


@routine(POINTER, POINTER, POINTER, U64, U64, inline=False)
def find_mbarrier(
    code: Builder, launch: Value, thread: Value, address: Value, site: Value
) -> Value:
    """Null at a fault. Like every routine here, it takes the first of an instruction's sites."""
    number = checked(launch, thread, address, site + MBARRIER_SITE).load(U64) ^ _TAG
    state, units = Struct(Launch, launch), units_at(launch, address)
    require(number < units["mbarrier_count"], thread, site, Misuse.NO_MBARRIER, address)
    barrier, to_its_block = (
        _record(units, number),
        address_in(state, address, state["cluster_rank"]),
    )
    is_valid = barrier["is_valid"].differs(0) & barrier["address"].equals(to_its_block)
    require(is_valid, thread, site, Misuse.NO_MBARRIER, address)
    return barrier.address


@routine(BOOL, POINTER, POINTER, POINTER, U64, inline=False)
def invalidate(code: Builder, launch: Value, thread: Value, pointer: Value, site: Value) -> int:
    barrier = Struct(Mbarrier, pointer)
    require(barrier["bytes_in_flight"].equals(0), thread, site, Misuse.ABANDONED, 0, pointer)
    with code.loop() as emptied:
        code.jump_if(barrier["first"].equals(0), emptied)
        drop_first(launch, barrier)
    barrier["is_valid"] = 0
    return 1


@routine(BOOL, POINTER, POINTER, U64, U64, U64, inline=False)
def initialise(code: Builder, launch: Value, thread: Value, *operands: Value) -> int:
    """Kernels often reuse an mbarrier without invalidating it, and that is let pass."""
    (address, count, site), units = operands, units_of(launch)
    require(count - 1 < MAX_COUNT, thread, site, Misuse.BAD_COUNT, count)
    number = code.cell(U64, units["mbarrier_count"])
    with code.count(0, units["mbarrier_count"]) as other:
        record = _record(units, other)
        with code.when(record["address"].equals(address)):
            passed(invalidate(code, launch, thread, record.address, site))
            number.set(other)
    require(number.get() < MAX_MBARRIERS, thread, site, Misuse.NO_ROOM)
    checked(launch, thread, address, site + MBARRIER_SITE).store(number.get() ^ _TAG)
    units["mbarrier_count"] = units["mbarrier_count"].at_least(number.get() + 1)
    barrier = _record(units, number.get())
    barrier.address.fill(0, count.like(ctypes.sizeof(Mbarrier)))
    barrier["address"], barrier["is_valid"] = address, 1
    barrier["expected"] = barrier["pending"] = count
    return 1


def _missing_bytes(barrier: Struct) -> Value:
    return (barrier["expected_bytes"] - barrier["arrived_bytes"]).view(S64)


def _complete_phase(barrier: Struct) -> None:
    barrier["unseen_phases"] += barrier["seen_phase"].differs(barrier["phase"]).to(U64)
    barrier["phase"] += 1
    barrier["pending"], barrier["completed"] = barrier["expected"], barrier["arrivals"]
    barrier["expected_bytes"] = barrier["arrived_bytes"] = 0


@routine(BOOL, POINTER, POINTER, POINTER, U64, inline=False)
def settle(code: Builder, launch: Value, thread: Value, pointer: Value, site: Value) -> int:
    """Follows each change to the counts."""
    barrier = Struct(Mbarrier, pointer)
    missing, in_flight = _missing_bytes(barrier), barrier["bytes_in_flight"].view(S64)
    note_progress(launch)
    is_in_range = (missing <= MAX_COUNT) & (missing >= -MAX_COUNT)
    require(is_in_range, thread, site, Misuse.BAD_BYTE_COUNT, 0, pointer)
    with code.when(barrier["pending"].equals(0)):
        fits = in_flight.equals(0) | (in_flight <= missing)
        require(fits, thread, site, Misuse.EXTRA_BYTES, 0, pointer)
        with code.when(missing.equals(0) & barrier["first"].equals(0)):
            _complete_phase(barrier)
    return 1


def _release(launch: Value, barrier: Struct, known: Value) -> None:
    barrier["arrivals"] = joined(launch.code, launch, barrier["arrivals"], known)


def _released(launch: Value, thread: Value) -> Value:
    moment(launch.code, launch)
    return released(launch.code, launch, _index(thread))


def _is_ripe(barrier: Struct) -> Value:
    """Whether the phase lacks only copies that are in flight."""
    return barrier["pending"].equals(0) & _missing_bytes(barrier).equals(barrier["bytes_in_flight"])


@routine(BOOL, POINTER, POINTER, POINTER, inline=False)
def land_phase(code: Builder, launch: Value, thread: Value, pointer: Value) -> int:
    barrier = Struct(Mbarrier, pointer)
    acquire(code, launch, _index(thread), barrier["arrivals"])
    with code.loop() as landed:
        code.jump_if(barrier["first"].equals(0), landed)
        transfer = Struct(Transfer, barrier.pointer("first"))
        with code.when(transfer["queue"].differs(0)):
            copies = transfer.pointer("queue"), transfer["queue_end"]
            passed(land_copies(code, launch, thread, *copies))
        passed(advance(code, launch, thread, transfer.address, CopyStage.READ))
        drop_first(launch, barrier)
    barrier["bytes_in_flight"] = 0
    _release(launch, barrier, _released(launch, thread))
    _complete_phase(barrier)
    note_progress(launch)
    return 1


def _count_arrivals(
    launch: Value, thread: Value, barrier: Struct, count: Value, site: Value
) -> Value:
    """Gives the state before them."""
    require(count <= barrier["pending"], thread, site, Misuse.EXTRA_ARRIVAL, count, barrier.address)
    state = barrier["phase"] << PHASE_SHIFT | barrier["pending"]
    barrier["pending"] -= count
    barrier["arrival_site"] = site + 1
    _release(launch, barrier, _released(launch, thread))
    return state


@routine(U64, POINTER, POINTER, POINTER, U64, U64, BOOL, BOOL, U64, inline=False)
def arrive_on(
    code: Builder, launch: Value, thread: Value, pointer: Value, *operands: Value
) -> Value:
    """The state before it, which is never zero."""
    barrier, (count, expected_bytes, drops, may_complete, site) = (
        Struct(Mbarrier, pointer),
        operands,
    )
    require(count - 1 < MAX_COUNT, thread, site, Misuse.BAD_COUNT, count)
    state = _count_arrivals(launch, thread, barrier, count, site)
    barrier["expected_bytes"] += expected_bytes
    barrier["expected"] -= drops.select(count, 0)
    passed(settle(code, launch, thread, pointer, site))
    is_same_phase = barrier["phase"].equals(state >> PHASE_SHIFT)
    require(may_complete | is_same_phase, thread, site, Misuse.COMPLETES, 0, pointer)
    return state


@routine(BOOL, POINTER, POINTER, POINTER, POINTER, U64, U64, inline=False)
def arrive_after_copies(code: Builder, launch: Value, thread: Value, *operands: Value) -> Value:
    """`cp.async.mbarrier.arrive`. It is counted at once, and its copies hold the phase back."""
    pointer, queue, count, site = operands
    barrier = Struct(Mbarrier, pointer)
    _count_arrivals(launch, thread, barrier, count, site)
    copies = Struct(CopyQueue, queue)
    with code.when(copies["head"].differs(copies["tail"])):
        draft = draft_transfer(site)
        draft["queue"], draft["queue_end"] = queue, copies["tail"]
        passed(enqueue(code, thread, units_of(launch).address, pointer, draft.address))
    return settle(code, launch, thread, pointer, site)


@routine(BOOL, POINTER, POINTER, POINTER, U64, inline=False)
def start_load(code: Builder, launch: Value, thread: Value, draft: Value, address: Value) -> Value:
    """It will land in the mbarrier's block, so it gets that block's view of the addresses."""
    state, site = Struct(Launch, launch), Struct(Transfer, draft)["site"]
    barrier = Struct(Mbarrier, passed(find_mbarrier(code, launch, thread, address, site)))
    passed(advance(code, launch, thread, draft, CopyStage.ISSUE))
    table, rank = units_at(launch, address).address, rank_of(state, address)
    transfer = Struct(Transfer, passed(enqueue(code, thread, table, barrier.address, draft)))
    require(rank_of(state, transfer["tile"]).equals(rank), thread, site, Misuse.SPLIT_COPY, rank)
    transfer["tile"] = address_in(state, transfer["tile"], rank, viewer=rank)
    with code.when(transfer["base"] - 1 < VARIABLES_END):
        transfer["base"] = address_in(state, transfer["base"], state["cluster_rank"], viewer=rank)
    transfer["issued_at"] = moment(code, launch)
    _release(launch, barrier, _released(launch, thread))
    barrier["bytes_in_flight"] += transfer["bytes"]
    return settle(code, launch, thread, barrier.address, site)


@routine(BOOL, POINTER, POINTER, POINTER, U64, U64, inline=False)
def start_multicast(code: Builder, launch: Value, thread: Value, pointer: Value, *to: Value) -> int:
    """To the same tile and mbarrier in each block of a mask."""
    state, draft, (address, ranks) = Struct(Launch, launch), Struct(Transfer, pointer), to
    is_within = (ranks >> state["cluster_size"]).equals(0)
    require(is_within, thread, draft["site"], Misuse.BAD_MASK, ranks)
    tile = draft["tile"]
    with code.each_bit(ranks) as rank:
        draft["tile"] = address_in(state, tile, rank)
        passed(start_load(code, launch, thread, pointer, address_in(state, address, rank)))
    return 1


@routine(U64, POINTER, POINTER, POINTER, U64, U64, inline=False)
def test_phase(
    code: Builder, launch: Value, thread: Value, pointer: Value, *operands: Value
) -> int:
    """As on a GPU, only the parity tells the phase that is waited for from the one after it."""
    barrier, (parity, site) = Struct(Mbarrier, pointer), operands
    has_polled = Cell(units_of(launch).field("has_polled").offset(_index(thread)), U8)
    with code.when(((barrier["phase"] ^ parity) & 1).equals(0)):
        with code.when(~_is_ripe(barrier) | has_polled.get().equals(0)):
            has_polled.set(1)
            note(Struct(Thread, thread), site, Misuse.STUCK_AT_MBARRIER, 0, pointer)
            code.ret(stall(launch))
        passed(land_phase(code, launch, thread, pointer))
    has_polled.set(0)
    barrier["seen_phase"] = barrier["phase"]
    acquire(code, launch, _index(thread), barrier["completed"])
    return Waited.ENOUGH
