"""The happens-before order within a block, in vector clocks: barriers and warp operations."""

import ctypes

from gpuops.emulator.native.abi import BARRIERS, WARP_SIZE, Region, Rights, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Type, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import TIME_SHIFT, is_write, thread_of
from gpuops.emulator.sanitizer.pages import charge
from gpuops.emulator.sanitizer.state import WARPS, SanitizerState, Turn, VectorClocks

_ROW_BYTES = 8 * WARP_SIZE  # what one thread knows of each lane
_ROW = Type("u", 8 * _ROW_BYTES, f"[{WARP_SIZE} x i64]")


def _clocks(state: Struct) -> Struct:
    return Struct(VectorClocks, state.pointer("clocks"))


def own_warp(state: Struct, warp: Value, side: Value) -> Cell:
    return _clocks(state).item("own_warp", warp * 2 + side)


def other_warp(state: Struct, warp: Value, other: Value) -> Cell:
    return _clocks(state).item("warps", warp * WARPS + other)


def lane_clock(state: Struct, thread: Value, side: Value, lane: Value) -> Cell:
    return _clocks(state).item("lanes", (thread * 2 + side) * WARP_SIZE + lane)


def _advance(clock: Cell, time: Value) -> None:
    clock.set(clock.get().at_least(time))


def tick(state: Struct) -> Value:
    state["time"] = time = state["time"] + 1
    return time


def turn_at(state: Struct, index: Value) -> Struct:
    return Struct(Turn, state.pointer("turns")).neighbour(index)


@routine(U64, POINTER)
def begin_turn(code: Builder, launch: Value) -> int:
    state = Struct(SanitizerState, launch)
    charge(state, ctypes.sizeof(Turn))
    turn = turn_at(state, state["turn_count"])
    turn["start"] = state["turn_start"] = tick(state)
    turn["number"], turn["known"] = state["block"], 0
    for name in ("first_turn", "block_start", "cluster_start"):
        turn[name] = state[name]
    state["turn_count"] += 1
    return 0


@routine(U64, POINTER, U64)
def begin_block(code: Builder, launch: Value, number: Value) -> int:
    state = Struct(SanitizerState, launch)
    state["block_start"] = state["cluster_start"] = state["barrier_time"] = state["time"] + 1
    state["block"], state["phase"], state["first_turn"] = number, 0, state["turn_count"]
    begin_turn(code, launch)
    with code.count(1, state["variable_count"]) as slot:
        region = Struct(Region, state.pointer("variables")).neighbour(slot)
        with code.when((region["rights"] & (Rights.SHARED | Rights.LOCAL)).differs(0)):
            size = region["size"].at_least(region["thread_stride"] * state["thread_count"])
            region.pointer("host").offset(region["init_mask"]).fill(0, size)
    return 0


@routine(POINTER, POINTER, U64, inline=False)
def find_turn(code: Builder, launch: Value, stamp: Value) -> Value:
    state = Struct(SanitizerState, launch)
    low, high = code.cell(U64, 0), code.cell(U64, state["turn_count"])
    with code.loop() as found:
        middle = (low.get() + high.get()) / 2
        code.jump_if(middle.equals(low.get()), found)
        has_begun = turn_at(state, middle)["start"] <= stamp >> TIME_SHIFT
        low.set(has_begun.select(middle, low.get()))
        high.set(has_begun.select(high.get(), middle))
    return turn_at(state, low.get()).address


def turn_of(state: Struct, stamp: Value) -> Struct:
    return Struct(Turn, find_turn(stamp.code, state.address, stamp))


def _arrivals(state: Struct, barrier: Value, other: Value) -> Cell:
    return _clocks(state).item("arrivals", barrier % BARRIERS * WARPS + other)


@routine(U64, POINTER, U64, U64, BOOL)
def arrive(code: Builder, launch: Value, barrier: Value, warp: Value, is_first: Value) -> int:
    """The warp's past goes to those that wait at the barrier, and it learns nothing itself."""
    state = Struct(SanitizerState, launch)
    with code.count(0, WARPS) as other:
        known = _arrivals(state, barrier, other)
        known.set(is_first.select(0, known.get()).at_least(other_warp(state, warp, other).get()))
    _arrivals(state, barrier, warp).set(tick(state))
    return 0


@routine(U64, POINTER, U64, U64, BOOL)
def pass_barrier(
    code: Builder, launch: Value, barrier: Value, warps: Value, is_everyone: Value
) -> int:
    state = Struct(SanitizerState, launch)
    time = tick(state)
    with code.when(is_everyone):
        state["barrier_time"] = time
        state["phase"] += 1
        code.ret(0)
    state["partial_sync_time"] = time
    with code.count(0, WARPS) as other:
        known = code.cell(U64, (warps >> other).to(BOOL).select(time, 0))
        with code.when(state.item("arrived_warps", barrier).get().differs(0)):
            _advance(known, _arrivals(state, barrier, other).get())
        with code.each_bit(warps) as warp:
            _advance(known, other_warp(state, warp, other).get())
        with code.each_bit(warps) as warp:
            other_warp(state, warp, other).set(known.get())
    return 0


@routine(U64, POINTER, U64, U64, BOOL, BOOL)
def sync_warp(
    code: Builder, launch: Value, warp: Value, lanes: Value, is_everyone: Value, syncs: Value
) -> int:
    """`__syncwarp` orders all accesses. A shuffle or a vote only shows that reads have ended."""
    state = Struct(SanitizerState, launch)
    time = tick(state)
    with code.when(syncs):
        state["partial_sync_time"] = time
    with code.count((~syncs).to(U64), 2) as side:
        with code.when(is_everyone):
            own_warp(state, warp, side).set(time)
        with code.when(~is_everyone):
            _join_clocks(state, warp * WARP_SIZE, lanes, side, time)
    return 0


def _join_clocks(state: Struct, first: Value, lanes: Value, side: Value, time: Value) -> None:
    """Each lane learns all that any of them knows. Whole rows move at once, which vectorises."""
    code, known = time.code, time.code.cell(_ROW).address

    def row(lane: Value) -> Value:
        return lane_clock(state, first + lane, side, lane.like(0)).address

    known.fill(0, time.like(_ROW_BYTES))
    with code.each_bit(lanes) as lane:
        theirs = row(lane)
        with code.count(0, _ROW_BYTES, 8) as at:
            _advance(Cell(known.offset(at), U64), theirs.offset(at).load(U64))
    with code.each_bit(lanes) as lane:
        known.offset(lane * 8).store(time)
    with code.each_bit(lanes) as lane:
        row(lane).copy_from(known, _ROW_BYTES)


def _known_of_lane(state: Struct, thread: Value, side: Value, lane: Value) -> Value:
    """Accesses of a lane of its own warp before this time are in a thread's past."""
    of_warp = own_warp(state, thread / WARP_SIZE, side).get()
    return lane_clock(state, thread, side, lane).get().at_least(of_warp)


def synced_with(state: Struct, thread: Value) -> tuple[Value, Value]:
    """Whom it has synced with since the last barrier, and a time by which their reads had ended.

    The set has a bit for each lane of its own warp, and then one for each warp.
    """
    code = thread.code
    synced, earliest = code.cell(U64, 0), code.cell(U64, -1)
    with code.count(0, WARP_SIZE) as other:
        of_lane = _known_of_lane(state, thread, thread.like(1), other)
        of_warp = other_warp(state, thread / WARP_SIZE, other).get()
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
    with code.when(time < other_warp(state, warp, other / WARP_SIZE).get()):
        code.ret(1)
    with code.when(warp.equals(other / WARP_SIZE)):
        code.ret(time < _known_of_lane(state, thread, side, other % WARP_SIZE))
    return 0


@routine(BOOL, POINTER, U64, U64, BOOL, inline=False)
def is_behind_barrier(
    code: Builder, launch: Value, earlier: Value, stamp: Value, is_shared: Value
) -> Value:
    """Whether the block's own order puts an earlier access, if any, before this one."""
    state, time = Struct(SanitizerState, launch), earlier >> TIME_SHIFT
    # Earlier blocks had their own shared memory.
    with code.when(time < is_shared.select(state["cluster_start"], 1)):
        code.ret(1)
    with code.when(time < state["block_start"]):
        code.ret(0)
    with code.when(time < state["turn_start"]):
        owner = turn_of(state, earlier)["block_start"]
        with code.when(owner.differs(state["block_start"])):
            code.ret(0)
    with code.when(thread_of(stamp).equals(thread_of(earlier)) | (time < state["barrier_time"])):
        code.ret(1)
    return has_synced(code, launch, earlier, thread_of(stamp))
