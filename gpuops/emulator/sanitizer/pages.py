"""Shadow memory, allocated a page at a time, and the backups that let a launch be undone."""

import ctypes

from gpuops.emulator.native.abi import PAGE_BYTES, VARIABLES_END, Region, Stop, Struct
from gpuops.emulator.native.ir import (
    BOOL,
    POINTER,
    U64,
    U128,
    Builder,
    Type,
    Value,
    ValueLike,
    integer,
)
from gpuops.emulator.native.routine import routine
from gpuops.emulator.sanitizer.state import Backup, Page, SanitizerState, ShadowCell

_HOST_PAGE_BYTES = 4096
_PAGE_OF_BYTES = Type("u", 8 * PAGE_BYTES, f"[{PAGE_BYTES} x i8]")
_PAGE, _CELL, _BACKUP = (ctypes.sizeof(struct) for struct in (Page, ShadowCell, Backup))


def byte_mask(count: Value) -> Value:
    """Sets of bytes within an access are 128-bit words, with 0xFF for each member."""
    return count.code.constant(U128, -1) >> (count.like(128) - count * 8).to(U128)


@routine(U128, POINTER, U64, inline=True)
def load_bytes(code: Builder, host: Value, size: Value) -> Value:
    """Just the bytes of an access, since those after borrowed memory may not be mapped."""
    for width in (4, 2, 8, 1):
        with code.when(size.equals(width)):
            code.ret(host.load(integer(8 * width)).to(U128))
    return host.load(U128)


def charge(state: Struct, size: ValueLike) -> None:
    """Returns zero from the routine if the budget is gone."""
    state["cost"] = cost = state["cost"] + size
    with state.address.code.when(cost > state["max_cost"]):
        state["stop"] = Stop.OUT_OF_PAGES
        state.address.code.ret(0)


@routine(U64, POINTER, U64)
def allocate(code: Builder, launch: Value, size: Value) -> Value:
    """The offset of some zeros in the arena, or zero."""
    state = Struct(SanitizerState, launch)
    charge(state, size)
    start = state["bottom"]
    state["bottom"] = start + size
    state.pointer("arena").offset(start).fill(0, size)
    return start


def directory_entry(region: Struct, address: Value) -> Value:
    """It holds the page's offset in the arena. Offset zero has a page whose granule is zero."""
    return region.pointer("pages").offset((address - region["origin"]) / PAGE_BYTES * 8)


def cell_at(page: Struct, index: Value) -> Value:
    return page.address.offset(index * _CELL + _PAGE)


@routine(BOOL, POINTER, POINTER, U64)
def refine_page(code: Builder, launch: Value, entry: Value, granule: Value) -> int:
    """Puts a page with this granule into a directory. It takes over from a coarser one."""
    state, count = Struct(SanitizerState, launch), granule.like(PAGE_BYTES) / granule
    start, earlier = allocate(code, launch, count * _CELL + _PAGE), entry.load(U64)
    with code.when(start.equals(0)):
        code.ret(0)
    page, coarse = (Struct(Page, state.pointer("arena").offset(at)) for at in (start, earlier))
    page["entry"], page["previous"], page["granule"] = entry, state["last_page"], granule
    state["last_page"] = start
    entry.store(start)
    with code.when(earlier.differs(0)):
        page["is_backed_up"], page["flags"] = coarse["is_backed_up"], coarse["flags"]
        with code.count(0, count) as index:
            cell = cell_at(page, index)
            cell.copy_from(cell_at(coarse, index * granule / coarse["granule"]), _CELL)
    return 1


@routine(BOOL, POINTER, POINTER, U64)
def back_up(code: Builder, launch: Value, region_pointer: Value, page: Value) -> int:
    """Saves the part of a page, given by its host address, that belongs to the buffer."""
    state, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    charge(state, _BACKUP)
    state["top"] = top = state["top"] - _BACKUP
    backup = Struct(Backup, state.pointer("arena").offset(top))
    start = page.at_least(region["host_start"])
    size = (page + PAGE_BYTES).at_most(region["host_stop"]) - start
    backup["host"], backup["init_mask_host"], backup["size"] = start, 0, size
    host = backup.pointer("host")
    backup.field("data").copy_from(host, size)
    backup.field("data").offset(size).fill(0, size.like(PAGE_BYTES) - size)  # replays compare it
    with code.when(region["all_written"].equals(0)):
        backup["init_mask_host"] = init_mask = host.offset(region["init_mask"])
        backup.field("init_mask").copy_from(init_mask, size)
    return 1


@routine(POINTER, POINTER, POINTER, U64, U64, BOOL, inline=True)
def cells_of(
    code: Builder,
    launch: Value,
    region_pointer: Value,
    address: Value,
    size: Value,
    writes: Value,
) -> Value:
    """The first cell of an access, or null. Their width is left in `granule`."""
    state, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    entry, within = directory_entry(region, address), address % PAGE_BYTES

    def page() -> Struct:
        return Struct(Page, state.pointer("arena").offset(entry.load(U64)))

    with code.when(page()["granule"] - 1 >= size):
        # A page without its neighbour is likely to cost host pages of its own.
        before = address - (address - region["origin"]).at_most(PAGE_BYTES)
        is_alone = directory_entry(region, before).load(U64).equals(0)
        charge(state, is_alone.select(size.like(2 * _HOST_PAGE_BYTES), PAGE_BYTES))
        with code.when(~refine_page(code, launch, entry, size)):
            code.ret(0)
    with code.when(writes & (address >= VARIABLES_END) & page()["is_backed_up"].equals(0)):
        page()["is_backed_up"] = 1
        first = region["host"] + (address - within - region["address"])
        with code.when(~back_up(code, launch, region_pointer, first)):
            code.ret(0)
    state["granule"] = granule = page()["granule"]
    return cell_at(page(), within >> granule.trailing_zeros())


@routine(U64, POINTER)
def drop_pages(code: Builder, launch: Value) -> int:
    """Empties the directories, which outlive the launch."""
    state = Struct(SanitizerState, launch)
    with code.loop() as done:
        code.jump_if(state["last_page"].equals(0), done)
        page = Struct(Page, state.pointer("arena").offset(state["last_page"]))
        page.pointer("entry").store(code.constant(U64, 0))
        state["last_page"] = page["previous"]
    return 0


@routine(U64, POINTER, U64)
def swap_backups(code: Builder, first: Value, count: Value) -> int:
    """Undoes a launch, and leaves its results in the backups. A second call redoes it."""
    spare = code.cell(_PAGE_OF_BYTES).address
    with code.count(0, count) as index:
        backup = Struct(Backup, first).neighbour(index)
        for host, saved in (("host", "data"), ("init_mask_host", "init_mask")):
            with code.when(backup[host].differs(0)):
                here, there, size = backup.pointer(host), backup.field(saved), backup["size"]
                spare.copy_from(here, size)
                here.copy_from(there, size)
                there.copy_from(spare, size)
    return 0
