"""The happens-before order, in vector clocks: barriers, warp operations, fences with atomics.

Barriers and warp operations are followed exactly. A fence releases what came before it to any
block that makes an atomic or volatile read afterwards, whatever the address.
"""

import ctypes

from gpuops.emulator.native.abi import BARRIERS, WARP_SIZE, Region, Rights, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Type, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import TIME_SHIFT, is_plain, is_write, thread_of
from gpuops.emulator.sanitizer.pages import allocate, charge
from gpuops.emulator.sanitizer.state import WARPS, BlockInfo, Fences, SanitizerState, VectorClocks

_ROW_BYTES = 8 * WARP_SIZE  # what one thread knows of each lane
_ROW = Type("u", 8 * _ROW_BYTES, f"[{WARP_SIZE} x i64]")


def _clocks(state: Struct) -> Struct:
    return Struct(VectorClocks, state.pointer("clocks"))


def _own_warp(state: Struct, warp: Value, side: Value) -> Cell:
    return _clocks(state).item("own_warp", warp * 2 + side)


def _other_warp(state: Struct, warp: Value, other: Value) -> Cell:
    return _clocks(state).item("warps", warp * WARPS + other)


def _lane(state: Struct, thread: Value, side: Value, lane: Value) -> Cell:
    return _clocks(state).item("lanes", (thread * 2 + side) * WARP_SIZE + lane)


def _advance(clock: Cell, time: Value) -> None:
    clock.set(clock.get().at_least(time))


def _tick(state: Struct) -> Value:
    state["time"] = time = state["time"] + 1
    return time


def _block_info(state: Struct, index: Value) -> Struct:
    return Struct(BlockInfo, state.pointer("blocks")).neighbour(index)


def acquire(state: Struct, thread: Value) -> None:
    state["acquired"] = state["time"]
    _clocks(state).item("acquired", thread).set(state["time"])


@routine(U64, POINTER, U64)
def begin_block(code: Builder, launch: Value, number: Value) -> int:
    state = Struct(SanitizerState, launch)
    charge(state, ctypes.sizeof(BlockInfo))
    state["block_start"] = state["barrier_time"] = time = _tick(state)
    state["block"], state["phase"], state["acquired"] = number, 0, 0
    info = _block_info(state, state["block_count"])
    info["start"], info["number"], info["fences"] = time, number, 0
    state["block_count"] += 1
    with code.count(1, state["variable_count"]) as slot:
        region = Struct(Region, state.pointer("variables")).neighbour(slot)
        with code.when((region["rights"] & (Rights.SHARED | Rights.LOCAL)).differs(0)):
            size = region["size"].at_least(region["thread_stride"] * state["thread_count"])
            region.pointer("host").offset(region["init_mask"]).fill(0, size)
    return 0


@routine(POINTER, POINTER, U64, inline=False)
def find_block(code: Builder, launch: Value, stamp: Value) -> Value:
    state = Struct(SanitizerState, launch)
    low, high = code.cell(U64, 0), code.cell(U64, state["block_count"])
    with code.loop() as found:
        middle = (low.get() + high.get()) / 2
        code.jump_if(middle.equals(low.get()), found)
        has_begun = _block_info(state, middle)["start"] <= stamp >> TIME_SHIFT
        low.set(has_begun.select(middle, low.get()))
        high.set(has_begun.select(high.get(), middle))
    return _block_info(state, low.get()).address


def block_of(state: Struct, stamp: Value) -> Struct:
    return Struct(BlockInfo, find_block(stamp.code, state.address, stamp))


def _arrivals(state: Struct, barrier: Value, other: Value) -> Cell:
    return _clocks(state).item("arrivals", barrier % BARRIERS * WARPS + other)


@routine(U64, POINTER, U64, U64, BOOL)
def arrive(code: Builder, launch: Value, barrier: Value, warp: Value, is_first: Value) -> int:
    """The warp's past goes to those that wait at the barrier, and it learns nothing itself."""
    state = Struct(SanitizerState, launch)
    with code.count(0, WARPS) as other:
        known = _arrivals(state, barrier, other)
        known.set(is_first.select(0, known.get()).at_least(_other_warp(state, warp, other).get()))
    _arrivals(state, barrier, warp).set(_tick(state))
    return 0


@routine(U64, POINTER, U64, U64, BOOL)
def pass_barrier(
    code: Builder, launch: Value, barrier: Value, warps: Value, is_everyone: Value
) -> int:
    state = Struct(SanitizerState, launch)
    time = _tick(state)
    with code.when(is_everyone):
        state["barrier_time"] = time
        state["phase"] += 1
        code.ret(0)
    with code.count(0, WARPS) as other:
        known = code.cell(U64, (warps >> other).to(BOOL).select(time, 0))
        with code.when(state.item("arrived_warps", barrier).get().differs(0)):
            _advance(known, _arrivals(state, barrier, other).get())
        with code.each_bit(warps) as warp:
            _advance(known, _other_warp(state, warp, other).get())
        with code.each_bit(warps) as warp:
            _other_warp(state, warp, other).set(known.get())
    return 0


@routine(U64, POINTER, U64, U64, BOOL, BOOL)
def sync_warp(
    code: Builder, launch: Value, warp: Value, lanes: Value, is_everyone: Value, syncs: Value
) -> int:
    """`__syncwarp` orders all accesses. A shuffle or a vote only shows that reads have ended."""
    state = Struct(SanitizerState, launch)
    time = _tick(state)
    with code.count((~syncs).to(U64), 2) as side:
        with code.when(is_everyone):
            _own_warp(state, warp, side).set(time)
        with code.when(~is_everyone):
            _join_clocks(state, warp * WARP_SIZE, lanes, side, time)
    return 0


def _join_clocks(state: Struct, first: Value, lanes: Value, side: Value, time: Value) -> None:
    """Each lane learns all that any of them knows. Whole rows move at once, which vectorises."""
    code, known = time.code, time.code.cell(_ROW).address

    def row(lane: Value) -> Value:
        return _lane(state, first + lane, side, lane.like(0)).address

    known.fill(0, time.like(_ROW_BYTES))
    with code.each_bit(lanes) as lane:
        theirs = row(lane)
        with code.count(0, _ROW_BYTES, 8) as at:
            _advance(Cell(known.offset(at), U64), theirs.offset(at).load(U64))
    with code.each_bit(lanes) as lane:
        known.offset(lane * 8).store(time)
    with code.each_bit(lanes) as lane:
        row(lane).copy_from(known, _ROW_BYTES)


def _release(state: Struct, fences: Struct, thread: Value) -> None:
    """A fence covers the thread's own accesses, and all that are ordered before it."""
    code, warp, writes = thread.code, thread / WARP_SIZE, thread.like(0)
    fences["block"] = state["barrier_time"]
    _advance(fences.item("warps", warp), _own_warp(state, warp, writes).get())
    with code.count(0, WARP_SIZE) as other:
        _advance(fences.item("warps", other), _other_warp(state, warp, other).get())
        known = _lane(state, thread, writes, other).get()
        _advance(fences.item("threads", warp * WARP_SIZE + other), known)
    fences.item("threads", thread).set(state["time"])


@routine(U64, POINTER, U64, BOOL)
def pass_fence(code: Builder, launch: Value, thread: Value, is_device_wide: Value) -> int:
    state = Struct(SanitizerState, launch)
    state["fence_time"] = _tick(state)
    _release(state, Struct(Fences, _clocks(state).field("fences")), thread)
    with code.when(is_device_wide):
        info = _block_info(state, state["block_count"] - 1)
        with code.when(info["fences"].equals(0)):
            info["fences"] = allocate(code, launch, ctypes.sizeof(Fences))
        with code.when(info["fences"].differs(0)):
            _release(state, Struct(Fences, state.pointer("arena").offset(info["fences"])), thread)
    return 0


def _fenced(fences: Struct, thread: Value) -> Value:
    of_warp = fences.item("warps", thread / WARP_SIZE).get()
    return fences["block"].at_least(of_warp).at_least(fences.item("threads", thread).get())


@routine(BOOL, POINTER, U64, U64)
def is_signalled(code: Builder, launch: Value, earlier: Value, stamp: Value) -> Value:
    """Whether a fence and a flag order two accesses, given that this block has read a flag."""
    state, time, other = Struct(SanitizerState, launch), earlier >> TIME_SHIFT, thread_of(earlier)
    start, same_block = code.cell(U64, state["block_start"]), time >= state["block_start"]
    fenced = code.cell(U64, _fenced(Struct(Fences, _clocks(state).field("fences")), other))
    with code.when(~same_block):
        info = block_of(state, earlier)
        start.set(info["start"])
        fenced.set(0)
        with code.when(info["fences"].differs(0)):
            fences = Struct(Fences, state.pointer("arena").offset(info["fences"]))
            fenced.set(_fenced(fences, other))
    # The flag itself comes after the fence. Whoever has seen it may read it again, or reset it.
    has_seen = ~same_block | (_clocks(state).item("acquired", thread_of(stamp)).get() >= time)
    resets = is_write(stamp) & is_plain(stamp) & has_seen
    is_flag = ~is_plain(earlier) & ((fenced.get() >= start.get()) | resets)
    return is_flag | ((time < fenced.get()) & (time < state["acquired"]))


def _lane_clock(state: Struct, thread: Value, side: Value, lane: Value) -> Value:
    """Accesses of a lane of its own warp before this time are in a thread's past."""
    of_warp = _own_warp(state, thread / WARP_SIZE, side).get()
    return _lane(state, thread, side, lane).get().at_least(of_warp)


def synced_with(state: Struct, thread: Value) -> tuple[Value, Value]:
    """Whom it has synced with since the last barrier, and a time by which their reads had ended.

    The set has a bit for each lane of its own warp, and then one for each warp.
    """
    code = thread.code
    synced, earliest = code.cell(U64, 0), code.cell(U64, -1)
    with code.count(0, WARP_SIZE) as other:
        of_lane = _lane_clock(state, thread, thread.like(1), other)
        of_warp = _other_warp(state, thread / WARP_SIZE, other).get()
        for bit, time in ((other, of_lane), (other + WARP_SIZE, of_warp)):
            with code.when(time > state["barrier_time"]):
                synced.set(synced.get() | (bit.like(1) << bit))
                earliest.set(earliest.get().at_most(time))
    return synced.get(), earliest.get()


def is_among(synced: Value, thread: Value, other: Value) -> Value:
    """Whether `other` is in the set that `synced_with` gave for `thread`."""
    as_lane = ((thread ^ other) < WARP_SIZE) & (synced >> other % WARP_SIZE).to(BOOL)
    return as_lane | (synced >> other / WARP_SIZE + WARP_SIZE).to(BOOL)


@routine(BOOL, POINTER, U64, U64, inline=True)
def has_synced(code: Builder, launch: Value, earlier: Value, thread: Value) -> int:
    """Whether warp operations or named barriers put an access of this block in a thread's past."""
    state, time, other = Struct(SanitizerState, launch), earlier >> TIME_SHIFT, thread_of(earlier)
    warp, side = thread / WARP_SIZE, (~is_write(earlier)).to(U64)
    with code.when(time < _other_warp(state, warp, other / WARP_SIZE).get()):
        code.ret(1)
    with code.when(warp.equals(other / WARP_SIZE)):
        code.ret(time < _lane_clock(state, thread, side, other % WARP_SIZE))
    return 0


@routine(BOOL, POINTER, U64, U64, BOOL, inline=False)
def is_ordered(
    code: Builder, launch: Value, earlier: Value, stamp: Value, is_shared: Value
) -> Value:
    """Whether an earlier access, if any, happens before one by a thread of the running block."""
    state, time = Struct(SanitizerState, launch), earlier >> TIME_SHIFT
    thread, other = thread_of(stamp), thread_of(earlier)
    same_block = time >= state["block_start"]
    with code.when(time.equals(0) | (is_shared & ~same_block)):  # another block has its own copy
        code.ret(1)
    with code.when(same_block):
        with code.when(thread.equals(other) | (time < state["barrier_time"])):
            code.ret(1)
        with code.when(has_synced(code, launch, earlier, thread)):
            code.ret(1)
    with code.when(state["acquired"] < time):
        code.ret(0)
    return is_signalled(code, launch, earlier, stamp)
