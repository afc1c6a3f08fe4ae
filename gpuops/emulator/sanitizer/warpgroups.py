"""What is particular to wgmma's reads, which belong to a whole warpgroup and last until a wait."""

from gpuops.emulator.native import sites
from gpuops.emulator.native.abi import WARPGROUP_SIZE, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.sanitizer.conflicts import descriptor_of, is_observed
from gpuops.emulator.sanitizer.happens_before import is_behind_barrier
from gpuops.emulator.sanitizer.state import SanitizerState


@routine(BOOL, POINTER)
def checks_races(code: Builder, launch: Value) -> Value:
    state = Struct(SanitizerState, launch)
    with code.when(state["is_sanitized"].equals(0)):
        code.ret(0)
    return state["racecheck"].differs(0)


@routine(BOOL, POINTER, U64, U64, inline=False)
def is_ordered_by_warpgroup(code: Builder, launch: Value, earlier: Value, stamp: Value) -> int:
    """Any one thread may release a tile for its warpgroup, as in CUTLASS's pipelines."""
    state = Struct(SanitizerState, launch)
    desc = descriptor_of(state, earlier)
    with code.when((desc & sites.BY_WARPGROUP).differs(0)), code.count(0, WARPGROUP_SIZE) as rank:
        of_first = earlier & ~(WARPGROUP_SIZE - 1 << sites.THREAD_SHIFT)
        read = of_first | rank << sites.THREAD_SHIFT
        is_behind = is_behind_barrier(code, launch, read, stamp, 1)
        with code.when(is_behind | is_observed(state, read, stamp)):
            code.ret(1)
    return 0
