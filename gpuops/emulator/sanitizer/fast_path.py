"""The fast path, for most accesses: plain, of whole cells, and clearly in no race."""

from gpuops.emulator.native.abi import PAGE_BYTES, VARIABLES_END, Region, Rights, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value, integer
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import (
    SIZE_SHIFT,
    STRENGTH,
    TIME_SHIFT,
    Semantics,
    has,
    is_in_flight,
    is_write,
    thread_of,
)
from gpuops.emulator.sanitizer.happens_before import has_synced
from gpuops.emulator.sanitizer.pages import cell_at, directory_entry
from gpuops.emulator.sanitizer.races import is_war_replay, stamp_of
from gpuops.emulator.sanitizer.state import Page, SanitizerState, ShadowCell

_SPECIAL = STRENGTH | int(Semantics.LANDS)


@routine(BOOL, POINTER, U64, BOOL, inline=True)
def is_initialised(code: Builder, init_mask: Value, size: Value, writes: Value) -> int:
    """Whether the bytes have been written, counting this access if it is a write."""
    for width in (4, 16, 8, 2, 1):
        with code.when(size.equals(width)):
            with code.when(writes):
                init_mask.store(code.constant(integer(8 * width), -1))
                code.ret(1)
            code.ret(init_mask.load(integer(8 * width)).equals(-1))
    return 0


def _is_past(state: Struct, thread: Value, earlier: Value, is_shared: Value) -> Value:
    time, first_use = earlier >> TIME_SHIFT, is_shared.select(state["cluster_start"], 1)
    is_behind = (time < state["barrier_time"]) | thread_of(earlier).equals(thread)
    return (time >= state["turn_start"]).select(is_behind, time < first_use)


@routine(BOOL, POINTER, POINTER, U64, U64, POINTER, U64, inline=True)
def try_fast_path(
    code: Builder,
    launch: Value,
    region_pointer: Value,
    thread: Value,
    address: Value,
    host: Value,
    desc: Value,
) -> int:
    """Records an access as `slow_path` would, or else returns false."""
    state, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    size, writes, is_shared = desc >> SIZE_SHIFT, is_write(desc), address < VARIABLES_END

    def require(condition: Value) -> None:
        with code.when(~condition):
            code.ret(0)

    def is_past(earlier: Value) -> Value:
        return _is_past(state, thread, earlier, is_shared)

    def supersedes(reader: Value) -> Value:
        """As the slow path decides, or else a reader that it keeps could be pushed out."""
        time, answer = reader >> TIME_SHIFT, code.cell(BOOL, is_past(reader))
        with code.when(~answer.get() & state["time"].differs(time)):
            with code.when(time >= state["turn_start"]):
                answer.set(has_synced(code, launch, reader, thread))
            # The slow path records earlier cells again, to the same effect.
            is_recent = time >= state["turn_start"]
            require(answer.get() | is_recent | state["knowing_warps"].equals(0))
        return answer.get()

    require((state["pending"] | (desc & _SPECIAL) | (region["rights"] & Rights.LOCAL)).equals(0))
    start = directory_entry(region, address).load(U64)
    page = Struct(Page, state.pointer("arena").offset(start))
    granule, stamp = page["granule"], stamp_of(state, thread, desc)
    require(granule - 1 < size)
    shift = granule.trailing_zeros()
    cells = Struct(ShadowCell, cell_at(page, address % PAGE_BYTES >> shift))
    init_mask, is_tracked = host.offset(region["init_mask"]), region["all_written"].equals(0)

    def take(count: Value) -> None:
        """Looks for a race in every cell before it changes any."""
        with code.when(writes):
            require(is_shared | page["is_backed_up"].differs(0))
            with code.count(0, count) as index:
                cell = cells.neighbour(index)
                require(is_past(cell["written"]))
                with code.when((cell["first"] | cell["latest"]).differs(0)):
                    require(is_past(cell["first"]) & is_past(cell["latest"]))
                    require(~is_in_flight(cell["first"]))
            with code.when(is_tracked):
                is_initialised(code, init_mask, size, writes)
            with code.count(0, count) as index:
                cell = cells.neighbour(index)
                cell["written"], cell["first"], cell["latest"] = stamp, 0, 0
            code.ret(1)

        require(~is_war_replay(state))
        with code.count(0, count) as index:
            cell = cells.neighbour(index)
            is_plain = ((cell["first"] | cell["latest"]) & STRENGTH).equals(0)
            require(is_plain & is_past(cell["written"]))
        with code.when(is_tracked):
            require(is_initialised(code, init_mask, size, writes))
        with code.count(0, count) as index:
            cell = cells.neighbour(index)
            supersedes(cell["first"]).select(cell.field("first"), cell.field("latest")).store(stamp)
        code.ret(1)

    with code.when(granule.equals(size)):
        take(size.like(1))  # the usual case, compiled without its loops
    take(size >> shift)
    return 0


@routine(BOOL, POINTER, POINTER, U64, U64, POINTER, U64, inline=False)
def try_fast_copy(code: Builder, launch: Value, region_pointer: Value, *access: Value) -> int:
    """The same, for the start or the landing of an asynchronous write to shared memory."""
    state, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    thread, address, host, desc = access
    size, lands, is_shared = desc >> SIZE_SHIFT, has(desc, Semantics.LANDS), address < VARIABLES_END
    page = Struct(Page, state.pointer("arena").offset(directory_entry(region, address).load(U64)))
    with code.when(state["pending"].differs(0) | ~is_shared | (page["granule"] - 1 >= size)):
        code.ret(0)
    shift, stamp = page["granule"].trailing_zeros(), stamp_of(state, thread, desc)
    cells = Struct(ShadowCell, cell_at(page, address % PAGE_BYTES >> shift))
    with code.count(0, size >> shift) as index:
        cell = cells.neighbour(index)
        stamps = (cell[name] for name in ("written", "first", "latest"))
        written, first, latest = (_is_past(state, thread, earlier, is_shared) for earlier in stamps)
        with code.when(~(written & latest & is_in_flight(cell["first"]).select(lands, first))):
            code.ret(0)
    is_initialised(code, host.offset(region["init_mask"]), size, 1)
    with code.count(0, size >> shift) as index:
        cell = cells.neighbour(index)
        cell["written"], cell["first"] = lands.select(stamp, 0), lands.select(0, stamp)
        cell["latest"] = 0
    return 1
