"""Values that a GPU leaves open: from unwritten memory, a racing read or an absent lane.

Right kernels load such values and discard them, so a first run only counts them. A replay then
puts garbage in their place, to see whether the results depend on it.
"""

from gpuops.emulator.native.abi import WARP_SIZE, Struct, Thread
from gpuops.emulator.native.ir import BOOL, POINTER, U32, U64, U128, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import SITE_MASK, SITE_SHIFT, THREAD_SHIFT, TIME_SHIFT
from gpuops.emulator.sanitizer.happens_before import all_met, block_of, is_among, thread_of
from gpuops.emulator.sanitizer.state import CONTEST_BITS, Contest, Doubt, Hazard, SanitizerState

# What a shuffle reads from a lane that takes no part: NaN as a float32, or as half a float64.
UNDEFINED_LANE = 0x7FFBAD00
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def note(watch: Struct, hazard: Value | int, address: Value, stamp: Value) -> None:
    watch["hazard"], watch["address"] = hazard, address
    watch["stamp"], watch["stamp_block"] = stamp, watch["block"]


@routine(BOOL, POINTER, U64, U64, U64, U64)
def is_garbled(
    code: Builder, launch: Value, doubt: Value, hazard: Value, address: Value, stamp: Value
) -> Value:
    """Counts a suspect value, and notes it if this run is to garble it."""
    watch = Struct(SanitizerState, launch)
    count = watch.item("suspects", doubt)
    count.set(count.get() + 1)
    garbles = doubt.equals(watch["garbled_doubt"]) & (count.get() <= watch["garbled_count"])
    with code.when(garbles):
        note(watch, hazard, address, stamp)
    return garbles


def garble(source: Value, target: Value, mask: Value, pattern: Value) -> None:
    filling = pattern.to(U128) * ((1 << 128) // 0xFF)
    target.store((source.load(U128) & ~mask) | (filling & mask))


def _contest(watch: Struct, address: Value, block: Value, reader: Value) -> tuple[Struct, Value]:
    """An entry and its key. It stands for all the threads of a block that read there."""
    key = address
    for part in (block, (reader >> SITE_SHIFT) & SITE_MASK):
        key = ((key ^ (key >> 29)) * _GOLDEN_RATIO) + part
    key = (key ^ (key >> 29)) * _GOLDEN_RATIO | 1
    return Struct(Contest, watch.pointer("contests")).neighbour(key >> 64 - CONTEST_BITS), key


@routine(U64, POINTER, U64, U64, U64, U64, inline=False)
def contest(
    code: Builder, launch: Value, address: Value, size: Value, reader: Value, writer: Value
) -> int:
    """Remembers a read that has turned out to race, too late for this run to garble it."""
    watch = Struct(SanitizerState, launch)
    with code.when(watch["garbled_count"].equals(0)):
        block = block_of(watch, reader)["number"]
        watch["contested_from"] = watch["contested_from"].at_most(block)
        watch["contested_to"] = watch["contested_to"].at_least(block + 1)
        with code.count(address, address + size) as byte:
            entry, key = _contest(watch, byte, block, reader)
            with code.when(entry["key"].equals(0)):
                entry["key"], entry["phase"] = key, watch["phase"]
                entry["writer"], entry["writer_block"] = writer, watch["block"]
                entry["met"], entry["met_time"] = all_met(watch, thread_of(writer))
    return 0


@routine(U128, POINTER, U64, U64, U64, POINTER)
def contested_bytes(
    code: Builder, launch: Value, address: Value, size: Value, stamp: Value, rival: Value
) -> Value:
    """The bytes of a read that a later write races with. `rival` gets its stamp and block."""
    watch, mask = Struct(SanitizerState, launch), code.cell(U128, 0)
    with code.count(0, size) as offset:
        entry, key = _contest(watch, address + offset, watch["block"], stamp)
        writer, reader = thread_of(entry["writer"]), thread_of(stamp)
        is_early = (stamp >> TIME_SHIFT) < entry["met_time"]
        is_rival = writer.differs(reader) & ~(is_early & is_among(entry["met"], writer, reader))
        overlaps = entry["writer_block"].differs(watch["block"]) | (
            entry["phase"].equals(watch["phase"]) & is_rival
        )
        with code.when(entry["key"].equals(key) & overlaps):
            mask.set(mask.get() | (code.constant(U128, 0xFF) << (offset * 8).to(U128)))
            rival.store(entry["writer"])
            rival.offset(8).store(entry["writer_block"])
    return mask.get()


@routine(U32, POINTER, POINTER, U64)
def shuffled(code: Builder, launch: Value, thread_pointer: Value, source: Value) -> int:
    """What a lane offered to the shuffle that this thread has just been released from."""
    watch, thread = Struct(SanitizerState, launch), Struct(Thread, thread_pointer)
    with code.when((thread["group"] >> source).to(BOOL)):
        code.give(thread.neighbour(source - thread["index"] % WARP_SIZE)["published"].to(U32))
    with code.when(watch["is_watched"].differs(0)), code.when(watch["checks_values"].differs(0)):
        stamp = (thread["index"] << THREAD_SHIFT) | ((thread["site"] & SITE_MASK) << SITE_SHIFT)
        with code.when(is_garbled(code, launch, Doubt.WHOLE, Hazard.ABSENT_LANE, source, stamp)):
            watch["other"] = thread["members"]
            code.give(watch["pattern"].to(U32) * 0x01010101)
    return UNDEFINED_LANE
