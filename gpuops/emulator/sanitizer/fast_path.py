"""The fast path, for most accesses: plain or a copy's, of whole cells, and clearly in no race.

Each routine records an access as `slow_path` would, or else returns false.
"""

from collections.abc import Callable

from gpuops.emulator.native.abi import PAGE_BYTES, VARIABLES_END, Region, Rights, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value, integer
from gpuops.emulator.native.routine import Routine, routine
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

ACCESS = (POINTER, POINTER, U64, U64, POINTER, U64)  # launch, region, thread, address, host, desc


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


class _Access:
    def __init__(self, code: Builder, launch: Value, region: Value, *access: Value) -> None:
        self.code, self.state = code, Struct(SanitizerState, launch)
        self.region = Struct(Region, region)
        self.thread, self.address, self.host, self.desc = access
        self.size, self.is_shared = self.desc >> SIZE_SHIFT, self.address < VARIABLES_END
        self.require((self.state["pending"] | (self.region["rights"] & Rights.LOCAL)).equals(0))
        start = directory_entry(self.region, self.address).load(U64)
        self.page = Struct(Page, self.state.pointer("arena").offset(start))
        self.stamp = stamp_of(self.state, self.thread, self.desc)

    def require(self, condition: Value) -> None:
        with self.code.when(~condition):
            self.code.ret(0)

    def is_past(self, earlier: Value) -> Value:
        state, time = self.state, earlier >> TIME_SHIFT
        first_use = self.is_shared.select(state["cluster_start"], 1)
        is_behind = (time < state["barrier_time"]) | thread_of(earlier).equals(self.thread)
        return (time >= state["turn_start"]).select(is_behind, time < first_use)

    def supersedes(self, reader: Value) -> Value:
        """As the slow path decides, or else a reader that it keeps could be pushed out."""
        code, state, time = self.code, self.state, reader >> TIME_SHIFT
        answer = code.cell(BOOL, self.is_past(reader))
        with code.when(~answer.get() & state["time"].differs(time)):
            is_recent = time >= state["turn_start"]
            with code.when(is_recent):
                answer.set(has_synced(code, state.address, reader, self.thread))
            # The slow path records earlier cells again, to the same effect.
            self.require(answer.get() | is_recent | state["knowing_warps"].equals(0))
        return answer.get()

    def note_bytes(self, writes: bool) -> None:
        with self.code.when(self.region["all_written"].equals(0)):
            init_mask = self.host.offset(self.region["init_mask"])
            self.require(is_initialised(self.code, init_mask, self.size, writes))


# Each takes the first of some cells. It looks for a race in all of them before it changes any.


def _plain(access: _Access, cells: Struct, count: Value) -> None:
    code = access.code
    with code.when(is_write(access.desc)):
        access.require(access.is_shared | access.page["is_backed_up"].differs(0))
        with code.count(0, count) as index:
            cell = cells.neighbour(index)
            access.require(access.is_past(cell["written"]))
            with code.when((cell["first"] | cell["latest"]).differs(0)):
                access.require(access.is_past(cell["first"]) & access.is_past(cell["latest"]))
                access.require(~is_in_flight(cell["first"]))
        access.note_bytes(writes=True)
        with code.count(0, count) as index:
            cell = cells.neighbour(index)
            cell["written"], cell["first"], cell["latest"] = access.stamp, 0, 0
        code.ret(1)

    access.require(~is_war_replay(access.state))
    with code.count(0, count) as index:
        cell = cells.neighbour(index)
        is_plain = ((cell["first"] | cell["latest"]) & STRENGTH).equals(0)
        access.require(is_plain & access.is_past(cell["written"]))
    access.note_bytes(writes=False)
    with code.count(0, count) as index:
        cell = cells.neighbour(index)
        supersedes = access.supersedes(cell["first"])
        supersedes.select(cell.field("first"), cell.field("latest")).store(access.stamp)


def _copy(access: _Access, cells: Struct, count: Value) -> None:
    """The start or the landing of an asynchronous write to shared memory."""
    code, lands = access.code, has(access.desc, Semantics.LANDS)
    access.require(access.is_shared)
    with code.count(0, count) as index:
        cell = cells.neighbour(index)
        is_marked = is_in_flight(cell["first"])
        with code.when(~(lands & is_marked & (cell["written"] | cell["latest"]).equals(0))):
            access.require(is_marked.select(lands, access.is_past(cell["first"])))
            access.require(access.is_past(cell["written"]) & access.is_past(cell["latest"]))
    access.note_bytes(writes=True)
    with code.count(0, count) as index:
        cell = cells.neighbour(index)
        cell["written"], cell["latest"] = lands.select(access.stamp, 0), 0
        cell["first"] = lands.select(0, access.stamp)


@routine(BOOL, *ACCESS, inline=True)
def first_touch(code: Builder, *arguments: Value) -> int:
    """A plain access to one cell with no history: so little that a kernel can have it in line."""
    access = _Access(code, *arguments)
    size, writes = access.size, is_write(access.desc)
    access.require(~access.is_shared & access.page["granule"].equals(size))
    cell = Struct(ShadowCell, cell_at(access.page, access.address % PAGE_BYTES / size))
    access.require((cell["written"] | cell["first"] | cell["latest"]).equals(0))
    with code.when(writes):
        access.require(access.page["is_backed_up"].differs(0))
        access.note_bytes(writes=True)
        cell["written"] = access.stamp
        code.ret(1)
    access.require(access.state["poison_count"].equals(0))
    access.note_bytes(writes=False)
    cell["first"] = access.stamp
    return 1


def _fast_path(record: Callable[[_Access, Struct, Value], None], is_one_cell: bool) -> Routine:
    def body(code: Builder, *arguments: Value) -> int:
        access = _Access(code, *arguments)
        granule, size = access.page["granule"], access.size
        access.require(granule.equals(size) if is_one_cell else granule - 1 < size)
        shift = granule.trailing_zeros()
        cells = Struct(ShadowCell, cell_at(access.page, access.address % PAGE_BYTES >> shift))
        record(access, cells, size.like(1) if is_one_cell else size >> shift)
        return 1

    name = f"fast{record.__name__}_{'cell' if is_one_cell else 'cells'}"
    return routine(BOOL, *ACCESS, name=name, inline=is_one_cell)(body)


# The usual case of one cell is compiled apart, without loops.
PLAIN_PATHS, COPY_PATHS = (
    [_fast_path(record, is_one_cell) for is_one_cell in (True, False)] for record in (_plain, _copy)
)
