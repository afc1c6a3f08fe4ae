"""racecheck: compares each access with the stamps that earlier ones left in shadow memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native import sites
from gpuops.emulator.native.abi import VARIABLES_END, WARP_SIZE, Region, Rights, Stop, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, U128, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import (
    Semantics,
    Strength,
    has,
    is_data,
    is_in_flight,
    is_plain,
    is_write,
    thread_of,
)
from gpuops.emulator.sanitizer import flags
from gpuops.emulator.sanitizer import undefined_values as undefined
from gpuops.emulator.sanitizer.causality import pass_fence
from gpuops.emulator.sanitizer.conflicts import descriptor_of, is_observed, is_race, is_superseded
from gpuops.emulator.sanitizer.excuses import is_initchecked
from gpuops.emulator.sanitizer.happens_before import turn_of
from gpuops.emulator.sanitizer.pages import byte_mask, cells_of, load_bytes
from gpuops.emulator.sanitizer.state import Hazard, SanitizerState, ShadowCell, Undefined
from gpuops.emulator.sanitizer.warpgroups import is_ordered_by_warpgroup

_STAMPS = ("written", "first", "latest")
_WRAPPING_BYTES = 1 << 31


def stamp_of(state: Struct, thread: Value, desc: Value) -> Value:
    epoch = (state["time"] << sites.TIME_SHIFT) | (thread << sites.THREAD_SHIFT)
    return epoch | (desc % (1 << sites.THREAD_SHIFT))


def is_war_replay(state: Struct) -> Value:
    """Whether this is a replay, of a block whose reads later writes may race with."""
    is_within = (state["block"] >= state["war_from"]) & (state["block"] < state["war_to"])
    return is_within & state["poison_count"].differs(0)


@contextmanager
def _each_cell(state: Struct, first: Value, size: Value) -> Iterator[tuple[Struct, Value]]:
    """A loop over the cells of an access, each with the offset of its bytes."""
    shift = state["granule"].trailing_zeros()
    with size.code.count(0, size >> shift) as index:
        yield Struct(ShadowCell, first).neighbour(index), index << shift


def _bytes_at(state: Struct, offset: Value) -> Value:
    return byte_mask(state["granule"]) << (offset * 8).to(U128)


@contextmanager
def _if_racing(
    state: Struct, region: Value, cell: Struct, address: Value, earlier: Value, stamp: Value
) -> Iterator[None]:
    code, both = stamp.code, earlier & stamp & sites.STRENGTH
    are_atomics = both.equals(Strength.ATOMIC) & ~is_in_flight(earlier | stamp)
    with (
        code.when(earlier.differs(0) & is_write(earlier | stamp) & ~are_atomics),
        code.when(is_race(code, state.address, region, cell.address, address, earlier, stamp)),
        code.when(~is_ordered_by_warpgroup(code, state.address, earlier, stamp)),
    ):
        yield


def _add_to_history(state: Struct, cell: Struct, stamp: Value, is_shared: Value) -> None:
    """Keeps the oldest access that nothing has superseded, and the latest besides it."""
    code, first = stamp.code, cell["first"]
    mode = first & (sites.WRITES | sites.STRENGTH)
    # An atomic read races with nothing that the other sorts do not.
    covers = mode.equals(stamp & (sites.WRITES | sites.STRENGTH)) | mode.equals(Strength.ATOMIC)
    place = code.cell(POINTER, cell.field("latest"))
    with code.when(covers | ((first >> sites.TIME_SHIFT) < state["barrier_time"])):
        supersedes = is_superseded(state, first, stamp, is_shared)
        place.set(supersedes.select(cell.field("first"), place.get()))
    place.get().store(stamp)


def _report_other(state: Struct, earlier: Value, stamp: Value) -> None:
    state["other"] = earlier
    with stamp.code.when(~is_in_flight(earlier)):
        state["lacks_acquire"] = is_observed(state, earlier, stamp)


def _has_wrapped(state: Struct, earlier: Value, stamp: Value) -> Value:
    """A wrapped index makes a late block repeat an early one's writes, values and all."""
    region = Struct(Region, state.pointer("pending_region"))
    is_huge = state["is_sampled"].differs(0) & (region["size"] >= _WRAPPING_BYTES)
    is_flag = state["pending_address"].equals(region["address"])
    return is_huge & ~is_flag & thread_of(earlier).equals(thread_of(stamp))


def _is_copy(state: Struct, earlier: Value, stamp: Value) -> Value:
    """Triton's threads store their copies of a sum, which fusion can make differ in a last bit."""
    is_same_site = ((earlier ^ stamp) >> sites.SITE_SHIFT & sites.SITE_MASK).equals(0)
    return state["is_triton"].differs(0) & is_same_site


def _record_write(state: Struct, cell: Struct, stamp: Value, is_silent: Value) -> None:
    code = stamp.code
    with code.when(is_data(stamp)):
        cell["written"] = stamp
        with code.when(~is_silent):
            cell["first"] = cell["latest"] = 0
    with code.when(is_in_flight(stamp)):
        cell["written"], cell["first"], cell["latest"] = 0, stamp, 0
    with code.when(~is_data(stamp) & ~is_in_flight(stamp)):
        _add_to_history(state, cell, stamp, state["pending_address"] < VARIABLES_END)


@routine(U64, POINTER, inline=False)
def check_write(code: Builder, launch: Value) -> int:
    """A silent store, which leaves the value as it was, races with nothing and signals nothing."""
    state = Struct(SanitizerState, launch)
    stamp, address, size = state["pending"], state["pending_address"], state["pending_size"]
    state["pending"], is_shared = 0, address < VARIABLES_END
    region, desc = state.pointer("pending_region"), descriptor_of(state, stamp)
    stored = load_bytes(code, state.pointer("pending_host"), size)
    changes = stored ^ state.field("overwritten").load(U128) | state.field("unwritten").load(U128)
    with _each_cell(state, state.pointer("pending_cells"), size) as (cell, offset):
        with code.when(has(desc, Semantics.LANDS) & is_in_flight(cell["first"])):
            cell["first"] = 0
        is_changed = (changes & _bytes_at(state, offset)).differs(0)
        is_redundant, is_silent = code.cell(BOOL, 0), code.cell(BOOL, 0)
        for name in _STAMPS:
            earlier = cell[name]
            with _if_racing(state, region, cell, address + offset, earlier, stamp):
                is_silent.set(~is_changed)
                with code.when(is_write(earlier)):
                    is_redundant.set(is_data(stamp))
                    conflicts = is_changed | _has_wrapped(state, earlier, stamp)
                    conflicts &= ~(is_shared & _is_copy(state, earlier, stamp))
                    with code.when(conflicts & state["poison_count"].equals(0)):
                        undefined.report(state, Hazard.RACE, address + offset, stamp)
                        _report_other(state, earlier, stamp)
                        state["other_block"] = turn_of(state, earlier)["number"]
                        state["stop"] = Stop.RACE
                        code.ret(0)
                with code.when(is_changed):
                    start = address + Struct(Region, region)["alias_shift"] + offset
                    undefined.record_war(code, launch, start, state["granule"], earlier, stamp)
        _record_write(state, cell, stamp | is_redundant.get().to(U64), is_silent.get())
    with code.when(state["has_flags"].differs(0) & ~is_plain(stamp) & ~is_in_flight(stamp)):
        flags.observe(code, launch, region, address, stamp, desc)
        with code.when(changes.differs(0)):
            flags.publish(code, launch, region, address, stamp, desc)
    return 0


def flush_write(state: Struct) -> None:
    """Must come between a write and whatever follows it: an access, a fence or a wait."""
    with state.address.code.when(state["pending"].differs(0)):
        check_write(state.address.code, state.address)


@routine(U128, POINTER, POINTER, POINTER, U64, U64, U64, POINTER, inline=True)
def racing_bytes(
    code: Builder,
    launch: Value,
    region: Value,
    cells: Value,
    address: Value,
    size: Value,
    stamp: Value,
    conflict: Value,
) -> Value:
    """Records a read. `conflict` gets the stamp and block of a write that it races with."""
    state = Struct(SanitizerState, launch)
    is_shared, mask = address < VARIABLES_END, code.cell(U128, 0)
    with code.when(is_war_replay(state)):
        unaliased = address + Struct(Region, region)["alias_shift"]
        mask.set(undefined.war_bytes(code, launch, unaliased, size, stamp, conflict))
    with _each_cell(state, cells, size) as (cell, offset):
        for name in _STAMPS:
            earlier = cell[name]
            with _if_racing(state, region, cell, address + offset, earlier, stamp):
                # Lanes that all store one value may each read it back.
                is_redundant = is_data(earlier) & has(earlier, Strength.REDUNDANT)
                with code.when(~(is_redundant & (thread_of(earlier ^ stamp) < WARP_SIZE))):
                    mask.set(mask.get() | _bytes_at(state, offset))
                    conflict.store(earlier)
                    conflict.offset(8).store(turn_of(state, earlier)["number"])
        _add_to_history(state, cell, stamp, is_shared)
    return mask.get()


@routine(POINTER, POINTER, POINTER, U64, U64, POINTER, U64, inline=False)
def slow_path(
    code: Builder,
    launch: Value,
    region_pointer: Value,
    thread: Value,
    address: Value,
    host: Value,
    desc: Value,
) -> Value:
    """The pointer that an access is to use, which may lead to poison. Null stops the launch."""
    state, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    flush_write(state)
    with code.when(state["stop"].differs(0)):
        code.ret(0)
    size, writes = desc >> sites.SIZE_SHIFT, is_write(desc)
    stamp = stamp_of(state, thread, desc)
    reads = ~writes | (desc & sites.UPDATES).differs(0)

    cells = code.cell(POINTER, 0)
    with code.when((region["rights"] & Rights.LOCAL).equals(0)):
        cells.set(cells_of(code, launch, region_pointer, address, size, writes))
        with code.when(cells.get().equals(0)):
            code.ret(0)
    may_race = cells.get().differs(0) & state["racecheck"].differs(0)

    unwritten, pointer = code.cell(U128, 0), code.cell(POINTER, host)
    with code.when(region["all_written"].equals(0)):
        init_mask = host.offset(region["init_mask"])
        unwritten.set(~init_mask.load(U128) & byte_mask(size))
        with code.when(writes & unwritten.get().differs(0)):
            init_mask.store(init_mask.load(U128) | unwritten.get())

    racing, conflict = code.cell(U128, 0), code.cell(U128).address
    with code.when(may_race & ~writes):
        read = region_pointer, cells.get(), address, size, stamp
        racing.set(racing_bytes(code, launch, *read, conflict))

    with code.when(reads & (racing.get() | unwritten.get()).differs(0)):
        target, is_racing = writes.select(host, state.field("poisoned")), racing.get().differs(0)
        initcheck = is_initchecked(state, stamp)
        with code.when(~is_racing & ~initcheck):
            undefined.poison(host, target, size, unwritten.get(), size.like(0))
            pointer.set(target)
        with code.when(is_racing | initcheck):
            mask = is_racing.select(racing.get(), unwritten.get())
            is_whole = is_racing | mask.equals(byte_mask(size))
            kind = is_whole.select(size.like(Undefined.WHOLE), Undefined.PADDING)
            hazard = is_racing.select(size.like(Hazard.RACE), Hazard.UNINITIALISED)
            start = address + mask.trailing_zeros().to(U64) / 8
            with code.when(undefined.should_poison(code, launch, kind, hazard, start, stamp)):
                with code.when(is_racing):
                    _report_other(state, conflict.load(U64), stamp)
                    state["other_block"] = conflict.offset(8).load(U64)
                undefined.poison(host, target, size, mask, state["pattern"])
                pointer.set(target)

    with code.when(may_race & ~writes & has(desc, Semantics.OBSERVES)):
        flags.observe(code, launch, region_pointer, address, stamp, desc)
    with code.when(may_race & writes):
        state["pending"], state["pending_address"], state["pending_size"] = stamp, address, size
        state["pending_host"], state["pending_cells"] = host, cells.get()
        state["pending_region"] = region_pointer
        state.field("overwritten").store(load_bytes(code, host, size))
        state.field("unwritten").store(unwritten.get())
    return pointer.get()


@routine(U64, POINTER, U64, U64)
def fence(code: Builder, launch: Value, thread: Value, scope: Value) -> int:
    state = Struct(SanitizerState, launch)
    has_readers = state["has_flags"].differs(0) | (state["cluster_size"] > 1)
    with code.when(state["is_sanitized"].differs(0) & has_readers):
        flush_write(state)
        pass_fence(code, launch, thread, scope)
    return 0
