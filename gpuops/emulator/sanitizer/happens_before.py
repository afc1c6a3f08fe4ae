"""Which accesses happen before which: barriers, warp operations, and fences with atomics.

Barriers and warp operations are followed exactly. A fence publishes what came before it to any
block that makes an atomic or volatile read afterwards, whatever the address.
"""

import ctypes

from gpuops.emulator.native.abi import WARP_SIZE, Region, Rights, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Type, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import (
    STRENGTH,
    THREAD_MASK,
    THREAD_SHIFT,
    TIME_SHIFT,
    WRITES,
    Strength,
)
from gpuops.emulator.sanitizer.pages import allocate, spend
from gpuops.emulator.sanitizer.state import WARPS, BlockNote, Clocks, Fences, SanitizerState

_ROW_BYTES = 8 * WARP_SIZE  # what one thread knows of each lane
_ROW = Type("u", 8 * _ROW_BYTES, f"[{WARP_SIZE} x i64]")


def thread_of(stamp: Value) -> Value:
    return (stamp >> THREAD_SHIFT) & THREAD_MASK


def is_write(stamp: Value) -> Value:
    return (stamp & WRITES).differs(0)


def is_plain(stamp: Value) -> Value:
    return (stamp & STRENGTH).equals(Strength.PLAIN) | (stamp & STRENGTH).equals(Strength.ECHO)


def _clocks(watch: Struct) -> Struct:
    return Struct(Clocks, watch.pointer("clocks"))


def _own_warp(watch: Struct, warp: Value, half: Value) -> Cell:
    return _clocks(watch).item("own_warp", warp * 2 + half)


def _other_warp(watch: Struct, warp: Value, other: Value) -> Cell:
    return _clocks(watch).item("warps", warp * WARPS + other)


def _lane(watch: Struct, thread: Value, half: Value, lane: Value) -> Cell:
    return _clocks(watch).item("lanes", (thread * 2 + half) * WARP_SIZE + lane)


def _raise(clock: Cell, time: Value) -> None:
    clock.set(clock.get().at_least(time))


def _tick(watch: Struct) -> Value:
    watch["time"] = time = watch["time"] + 1
    return time


def _note(watch: Struct, index: Value) -> Struct:
    return Struct(BlockNote, watch.pointer("blocks")).neighbour(index)


def acquire(watch: Struct, thread: Value) -> None:
    watch["acquired"] = watch["time"]
    _clocks(watch).item("acquired", thread).set(watch["time"])


@routine(U64, POINTER, U64)
def begin_block(code: Builder, launch: Value, number: Value) -> int:
    watch = Struct(SanitizerState, launch)
    spend(watch, ctypes.sizeof(BlockNote))
    watch["block_start"] = watch["barrier_time"] = time = _tick(watch)
    watch["block"], watch["phase"], watch["acquired"] = number, 0, 0
    note = _note(watch, watch["block_count"])
    note["start"], note["number"], note["fences"] = time, number, 0
    watch["block_count"] += 1
    with code.count(1, watch["variable_count"]) as slot:
        region = Struct(Region, watch.pointer("variables")).neighbour(slot)
        with code.when((region["rights"] & (Rights.SHARED | Rights.LOCAL)).differs(0)):
            size = region["size"].at_least(region["thread_stride"] * watch["thread_count"])
            region.pointer("host").offset(region["marks"]).fill(0, size)
    return 0


@routine(POINTER, POINTER, U64, inline=False)
def find_block(code: Builder, launch: Value, stamp: Value) -> Value:
    watch = Struct(SanitizerState, launch)
    low, high = code.cell(U64, 0), code.cell(U64, watch["block_count"])
    with code.forever() as found:
        middle = (low.get() + high.get()) / 2
        code.jump_if(middle.equals(low.get()), found)
        has_begun = _note(watch, middle)["start"] <= stamp >> TIME_SHIFT
        low.set(has_begun.select(middle, low.get()))
        high.set(has_begun.select(high.get(), middle))
    return _note(watch, low.get()).address


def block_of(watch: Struct, stamp: Value) -> Struct:
    return Struct(BlockNote, find_block(stamp.code, watch.address, stamp))


@routine(U64, POINTER, U64, BOOL)
def pass_barrier(code: Builder, launch: Value, warps: Value, is_everyone: Value) -> int:
    watch = Struct(SanitizerState, launch)
    time = _tick(watch)
    with code.when(is_everyone):
        watch["barrier_time"] = time
        watch["phase"] += 1
        code.give(0)
    with code.count(0, WARPS) as other:
        known = code.cell(U64, (warps >> other).to(BOOL).select(time, 0))
        with code.each_bit(warps) as warp:
            _raise(known, _other_warp(watch, warp, other).get())
        with code.each_bit(warps) as warp:
            _other_warp(watch, warp, other).set(known.get())
    return 0


@routine(U64, POINTER, U64, U64, BOOL, BOOL)
def meet_in_warp(
    code: Builder, launch: Value, warp: Value, lanes: Value, is_everyone: Value, syncs: Value
) -> int:
    """`__syncwarp` orders all accesses. A shuffle or a vote only shows that reads have ended."""
    watch = Struct(SanitizerState, launch)
    time = _tick(watch)
    with code.count((~syncs).to(U64), 2) as half:
        with code.when(is_everyone):
            _own_warp(watch, warp, half).set(time)
        with code.when(~is_everyone):
            _share_clocks(watch, warp * WARP_SIZE, lanes, half, time)
    return 0


def _share_clocks(watch: Struct, first: Value, lanes: Value, half: Value, time: Value) -> None:
    """Each lane learns all that any of them knows. Whole rows move at once, which vectorises."""
    code, known = time.code, time.code.cell(_ROW).address

    def row(lane: Value) -> Value:
        return _lane(watch, first + lane, half, lane.like(0)).address

    known.fill(0, time.like(_ROW_BYTES))
    with code.each_bit(lanes) as lane:
        theirs = row(lane)
        with code.count(0, _ROW_BYTES, 8) as at:
            _raise(Cell(known.offset(at), U64), theirs.offset(at).load(U64))
    with code.each_bit(lanes) as lane:
        known.offset(lane * 8).store(time)
    with code.each_bit(lanes) as lane:
        row(lane).copy_from(known, _ROW_BYTES)


def _publish(watch: Struct, fences: Struct, thread: Value) -> None:
    """A fence covers the thread's own accesses, and all that are ordered before it."""
    code, warp, writes = thread.code, thread / WARP_SIZE, thread.like(0)
    fences["block"] = watch["barrier_time"]
    _raise(fences.item("warps", warp), _own_warp(watch, warp, writes).get())
    with code.count(0, WARP_SIZE) as other:
        _raise(fences.item("warps", other), _other_warp(watch, warp, other).get())
        known = _lane(watch, thread, writes, other).get()
        _raise(fences.item("threads", warp * WARP_SIZE + other), known)
    fences.item("threads", thread).set(watch["time"])


@routine(U64, POINTER, U64, BOOL)
def pass_fence(code: Builder, launch: Value, thread: Value, is_device_wide: Value) -> int:
    watch = Struct(SanitizerState, launch)
    watch["fence_time"] = _tick(watch)
    _publish(watch, Struct(Fences, _clocks(watch).field("fences")), thread)
    with code.when(is_device_wide):
        note = _note(watch, watch["block_count"] - 1)
        with code.when(note["fences"].equals(0)):
            note["fences"] = allocate(code, launch, ctypes.sizeof(Fences))
        with code.when(note["fences"].differs(0)):
            _publish(watch, Struct(Fences, watch.pointer("arena").offset(note["fences"])), thread)
    return 0


def _fenced(fences: Struct, thread: Value) -> Value:
    of_warp = fences.item("warps", thread / WARP_SIZE).get()
    return fences["block"].at_least(of_warp).at_least(fences.item("threads", thread).get())


@routine(BOOL, POINTER, U64, U64)
def is_signalled(code: Builder, launch: Value, earlier: Value, stamp: Value) -> Value:
    """Whether a fence and a flag order two accesses, given that this block has read a flag."""
    watch, time, other = Struct(SanitizerState, launch), earlier >> TIME_SHIFT, thread_of(earlier)
    start, is_near = code.cell(U64, watch["block_start"]), time >= watch["block_start"]
    fenced = code.cell(U64, _fenced(Struct(Fences, _clocks(watch).field("fences")), other))
    with code.when(~is_near):
        note = block_of(watch, earlier)
        start.set(note["start"])
        fenced.set(0)
        with code.when(note["fences"].differs(0)):
            fenced.set(
                _fenced(Struct(Fences, watch.pointer("arena").offset(note["fences"])), other)
            )
    # The flag itself comes after the fence. Whoever has seen it may read it again, or reset it.
    has_seen = ~is_near | (_clocks(watch).item("acquired", thread_of(stamp)).get() >= time)
    resets = is_write(stamp) & is_plain(stamp) & has_seen
    is_flag = ~is_plain(earlier) & ((fenced.get() >= start.get()) | resets)
    return is_flag | ((time < fenced.get()) & (time < watch["acquired"]))


def _heard_from(watch: Struct, thread: Value, half: Value, lane: Value) -> Value:
    """Accesses of a lane of its own warp before this time are in a thread's past."""
    of_warp = _own_warp(watch, thread / WARP_SIZE, half).get()
    return _lane(watch, thread, half, lane).get().at_least(of_warp)


def all_met(watch: Struct, thread: Value) -> tuple[Value, Value]:
    """Whom it has met since the last barrier, and a time before which all their reads ended.

    The set has a bit for each lane of its own warp, and then one for each warp.
    """
    code = thread.code
    met, earliest = code.cell(U64, 0), code.cell(U64, -1)
    with code.count(0, WARP_SIZE) as other:
        of_lane = _heard_from(watch, thread, thread.like(1), other)
        of_warp = _other_warp(watch, thread / WARP_SIZE, other).get()
        for bit, time in ((other, of_lane), (other + WARP_SIZE, of_warp)):
            with code.when(time > watch["barrier_time"]):
                met.set(met.get() | (bit.like(1) << bit))
                earliest.set(earliest.get().at_most(time))
    return met.get(), earliest.get()


def is_among(met: Value, thread: Value, other: Value) -> Value:
    """Whether `other` is in the set that `all_met` gave for `thread`."""
    as_lane = ((thread ^ other) < WARP_SIZE) & (met >> other % WARP_SIZE).to(BOOL)
    return as_lane | (met >> other / WARP_SIZE + WARP_SIZE).to(BOOL)


@routine(BOOL, POINTER, U64, U64, inline=True)
def has_met(code: Builder, launch: Value, earlier: Value, thread: Value) -> int:
    """Whether warp operations or named barriers put an access of this block in a thread's past."""
    watch, time, other = Struct(SanitizerState, launch), earlier >> TIME_SHIFT, thread_of(earlier)
    warp, half = thread / WARP_SIZE, (~is_write(earlier)).to(U64)
    with code.when(time < _other_warp(watch, warp, other / WARP_SIZE).get()):
        code.give(1)
    with code.when(warp.equals(other / WARP_SIZE)):
        code.give(time < _heard_from(watch, thread, half, other % WARP_SIZE))
    return 0


@routine(BOOL, POINTER, U64, U64, BOOL, inline=False)
def is_ordered(
    code: Builder, launch: Value, earlier: Value, stamp: Value, is_shared: Value
) -> Value:
    """Whether an earlier access, if any, happens before one by a thread of the running block."""
    watch, time = Struct(SanitizerState, launch), earlier >> TIME_SHIFT
    thread, other = thread_of(stamp), thread_of(earlier)
    is_near = time >= watch["block_start"]
    with code.when(time.equals(0) | (is_shared & ~is_near)):  # another block has its own copy
        code.give(1)
    with code.when(is_near):
        with code.when(thread.equals(other) | (time < watch["barrier_time"])):
            code.give(1)
        with code.when(has_met(code, launch, earlier, thread)):
            code.give(1)
    with code.when(watch["acquired"] < time):
        code.give(0)
    return is_signalled(code, launch, earlier, stamp)
