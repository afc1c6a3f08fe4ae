"""Undefined values: from uninitialised memory (initcheck), a racing read or an inactive lane.

Correct kernels load such values and discard them, so a first run only counts them. A replay then
puts poison in their place, to see whether the results depend on it.
"""

from gpuops.emulator.native.abi import WARP_SIZE, Struct, Thread
from gpuops.emulator.native.ir import BOOL, POINTER, U32, U64, U128, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import SITE_MASK, SITE_SHIFT, THREAD_SHIFT, TIME_SHIFT, thread_of
from gpuops.emulator.sanitizer.happens_before import is_among, synced_with, turn_of
from gpuops.emulator.sanitizer.pages import load_bytes
from gpuops.emulator.sanitizer.state import Hazard, SanitizerState, Undefined, WarHazard

# What a shuffle reads from a lane that takes no part: NaN as a float32, or as half a float64.
UNDEFINED_LANE = 0x7FFBAD00
_WAR_BITS = 14
WarTable = WarHazard * (1 << _WAR_BITS)  # a hash table
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def report(state: Struct, hazard: Value | int, address: Value, stamp: Value) -> None:
    state["hazard"], state["address"] = hazard, address
    state["stamp"], state["stamp_block"] = stamp, state["block"]


@routine(BOOL, POINTER, U64, U64, U64, U64)
def should_poison(
    code: Builder, launch: Value, kind: Value, hazard: Value, address: Value, stamp: Value
) -> Value:
    """Counts an undefined value, and reports it if this run is to poison it."""
    state = Struct(SanitizerState, launch)
    count = state.item("undefined_counts", kind)
    count.set(count.get() + 1)
    poisons = kind.equals(state["poison_kind"]) & (count.get() <= state["poison_count"])
    with code.when(poisons):
        report(state, hazard, address, stamp)
        with code.when(count.get().equals(state["poison_count"])):
            state["racecheck"] = 0  # after the last, only the outcome matters
    return poisons


def poison(source: Value, target: Value, size: Value, mask: Value, pattern: Value) -> None:
    code, filling = size.code, pattern.to(U128) * ((1 << 128) // 0xFF)
    poisoned = code.cell(U128, (load_bytes(code, source, size) & ~mask) | (filling & mask))
    target.copy_from(poisoned.address, size)


def _war_entry(state: Struct, address: Value, block: Value, reader: Value) -> tuple[Struct, Value]:
    """An entry and its key. It stands for all the threads of a block that read there."""
    key = address
    for part in (block, (reader >> SITE_SHIFT) & SITE_MASK):
        key = ((key ^ (key >> 29)) * _GOLDEN_RATIO) + part
    key = (key ^ (key >> 29)) * _GOLDEN_RATIO | 1
    return Struct(WarHazard, state.pointer("war_table")).neighbour(key >> 64 - _WAR_BITS), key


@routine(U64, POINTER, U64, U64, U64, U64, inline=False)
def record_war(
    code: Builder, launch: Value, address: Value, size: Value, reader: Value, writer: Value
) -> int:
    """Remembers a write-after-read hazard, found too late for this run to poison the read."""
    state = Struct(SanitizerState, launch)
    with code.when(state["poison_count"].equals(0)):
        block = turn_of(state, reader)["number"]
        state["war_from"] = state["war_from"].at_most(block)
        state["war_to"] = state["war_to"].at_least(block + 1)
        with code.count(address, address + size) as byte:
            entry, key = _war_entry(state, byte, block, reader)
            with code.when(entry["key"].equals(0)):
                entry["key"], entry["phase"] = key, state["phase"]
                entry["writer"], entry["writer_block"] = writer, state["block"]
                entry["synced"], entry["synced_time"] = synced_with(state, thread_of(writer))
    return 0


@routine(U128, POINTER, U64, U64, U64, POINTER)
def war_bytes(
    code: Builder, launch: Value, address: Value, size: Value, stamp: Value, conflict: Value
) -> Value:
    """The bytes of a read that a later write races with. `conflict` gets its stamp and block."""
    state, mask = Struct(SanitizerState, launch), code.cell(U128, 0)
    with code.count(0, size) as offset:
        entry, key = _war_entry(state, address + offset, state["block"], stamp)
        writer, reader = thread_of(entry["writer"]), thread_of(stamp)
        is_early = (stamp >> TIME_SHIFT) < entry["synced_time"]
        may_race = writer.differs(reader) & ~(is_early & is_among(entry["synced"], writer, reader))
        is_other_block = entry["writer_block"].differs(state["block"])
        overlaps = is_other_block | (entry["phase"].equals(state["phase"]) & may_race)
        with code.when(entry["key"].equals(key) & overlaps):
            mask.set(mask.get() | (code.constant(U128, 0xFF) << (offset * 8).to(U128)))
            conflict.store(entry["writer"])
            conflict.offset(8).store(entry["writer_block"])
    return mask.get()


@routine(U32, POINTER, POINTER, U64)
def shuffled(code: Builder, launch: Value, thread_pointer: Value, source: Value) -> int:
    """What a lane offered to the shuffle that this thread has just been released from."""
    state, thread = Struct(SanitizerState, launch), Struct(Thread, thread_pointer)
    with code.when((thread["group"] >> source).to(BOOL)):
        code.ret(thread.neighbour(source - thread["index"] % WARP_SIZE)["published"].to(U32))
    with code.when(state["is_sanitized"].differs(0)), code.when(state["is_sampled"].equals(0)):
        stamp = (thread["index"] << THREAD_SHIFT) | ((thread["site"] & SITE_MASK) << SITE_SHIFT)
        kind, hazard = Undefined.WHOLE, Hazard.INACTIVE_LANE
        with code.when(should_poison(code, launch, kind, hazard, source, stamp)):
            state["other"] = thread["members"]
            code.ret(state["pattern"].to(U32) * 0x01010101)
    return UNDEFINED_LANE
