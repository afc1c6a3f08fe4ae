"""`setmaxnreg`: warps give registers back to their block's pool, and wait to take more."""

from gpuops.emulator.async_units.stalls import Waited, note_progress, stall
from gpuops.emulator.async_units.state import Misuse, note, require, units_of
from gpuops.emulator.native.abi import WARP_SIZE, Launch, Struct, Thread, ThreadState
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine

_LANE_REGISTERS = (64 << 10) // WARP_SIZE  # of a multiprocessor
# Only ptxas knows how many a warp starts with, so one that has not said counts as the fewest.
_FEWEST, _STEP = 24, 8


@routine(U64, POINTER, POINTER, U64, BOOL, U64, inline=False)
def set_registers(
    code: Builder, launch: Value, thread: Value, count: Value, grows: Value, site: Value
) -> int:
    units, block, lane = units_of(launch), Struct(Launch, launch), Struct(Thread, thread)
    own_warp = lane["index"] / WARP_SIZE
    own = units.item("registers", own_warp)
    is_forward = own.get().equals(0) | grows.select(count >= own.get(), count <= own.get())
    require(is_forward, thread, site, Misuse.WRONG_DIRECTION, own.get())

    warps, taken = (block["thread_count"] + (WARP_SIZE - 1)) / WARP_SIZE, code.cell(U64, count)
    with code.count(0, warps) as warp:
        leader = Struct(Thread, block.pointer("threads")).neighbour(warp * WARP_SIZE)
        with code.when(warp.differs(own_warp) & leader["state"].differs(ThreadState.DONE)):
            taken.set(taken.get() + units.item("registers", warp).get().at_least(_FEWEST))
    pool = warps.like(_LANE_REGISTERS) / warps / _STEP * _STEP * warps
    with code.when(grows & (taken.get() > pool)):
        note(lane, site, Misuse.STUCK_FOR_REGISTERS, pool * WARP_SIZE, 0)
        code.ret(stall(launch))
    own.set(count)
    note_progress(launch)
    return Waited.ENOUGH
