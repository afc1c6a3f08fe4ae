"""Shadow memory, allocated a page at a time, and the backups that let a launch be undone."""

import ctypes

from gpuops.emulator.native.abi import PAGE_BYTES, VARIABLES_END, Region, Stop, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, U128, Builder, Value, ValueLike
from gpuops.emulator.native.routine import routine
from gpuops.emulator.sanitizer.state import Backup, Page, SanitizerState, ShadowCell

_HOST_PAGE_BYTES = 4096
_PAGE, _CELL, _BACKUP = (ctypes.sizeof(struct) for struct in (Page, ShadowCell, Backup))


def byte_mask(count: Value) -> Value:
    """Sets of bytes within an access are 128-bit words, with 0xFF for each member."""
    return count.code.constant(U128, -1) >> (count.like(128) - count * 8).to(U128)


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
        page["is_backed_up"] = coarse["is_backed_up"]
        with code.count(0, count) as index:
            cell = cell_at(page, index)
            cell.copy_from(cell_at(coarse, index * granule / coarse["granule"]), _CELL)
    return 1


@routine(BOOL, POINTER, POINTER, POINTER)
def back_up(code: Builder, launch: Value, region_pointer: Value, host: Value) -> int:
    state, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    charge(state, _BACKUP)
    state["top"] = top = state["top"] - _BACKUP
    backup = Struct(Backup, state.pointer("arena").offset(top))
    backup["host"], backup["init_mask_host"] = host, 0
    backup.field("data").copy_from(host, PAGE_BYTES)
    with code.when(region["all_written"].equals(0)):
        backup["init_mask_host"] = init_mask = host.offset(region["init_mask"])
        backup.field("init_mask").copy_from(init_mask, PAGE_BYTES)
    return 1


@routine(POINTER, POINTER, POINTER, U64, POINTER, U64, BOOL, inline=True)
def cells_of(
    code: Builder,
    launch: Value,
    region_pointer: Value,
    address: Value,
    host: Value,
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
        with code.when(~back_up(code, launch, region_pointer, host.offset(-within))):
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
    with code.count(0, count) as index:
        backup = Struct(Backup, first).neighbour(index)
        for host, saved in (("host", "data"), ("init_mask_host", "init_mask")):
            with code.when(backup[host].differs(0)), code.count(0, PAGE_BYTES, 16) as offset:
                starts = backup.pointer(host), backup.field(saved)
                here, there = (start.offset(offset) for start in starts)
                value = here.load(U128)
                here.store(there.load(U128))
                there.store(value)
    return 0
