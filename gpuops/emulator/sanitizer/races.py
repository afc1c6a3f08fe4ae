"""racecheck: compares each access with the stamps that earlier ones left in shadow memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native import sites
from gpuops.emulator.native.abi import VARIABLES_END, WARP_SIZE, Region, Rights, Stop, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, U128, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import Strength, has_strength, is_plain, is_write, thread_of
from gpuops.emulator.sanitizer import undefined_values as undefined
from gpuops.emulator.sanitizer.happens_before import acquire, block_of, is_ordered, pass_fence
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
def _if_racing(state: Struct, earlier: Value, stamp: Value, is_shared: Value) -> Iterator[None]:
    code = stamp.code
    with code.when(earlier.differs(0) & is_write(earlier | stamp)):
        was_volatile = has_strength(earlier, Strength.VOLATILE)
        both_volatile = was_volatile & has_strength(stamp, Strength.VOLATILE)
        exchanges = both_volatile & is_write(earlier ^ stamp) & is_shared
        with (
            code.when(is_plain(earlier) | is_plain(stamp) | exchanges),
            code.when(~is_ordered(code, state.address, earlier, stamp, is_shared)),
            code.when(~is_ordered_by_warpgroup(code, state.address, earlier, stamp)),
        ):
            yield


def _add_to_history(state: Struct, cell: Struct, stamp: Value, is_shared: Value) -> None:
    """Keeps the oldest access that nothing has superseded, and the latest besides it."""
    code, first = stamp.code, cell["first"]
    mode = first & (sites.WRITES | sites.STRENGTH)
    # An atomic read races with nothing that the other sorts do not.
    covers = mode.equals(stamp & (sites.WRITES | sites.STRENGTH)) | mode.equals(Strength.ATOMIC)
    is_old = (first >> sites.TIME_SHIFT) < state["barrier_time"]
    supersedes = (covers | is_old) & is_ordered(code, state.address, first, stamp, is_shared)
    supersedes.select(cell.field("first"), cell.field("latest")).store(stamp)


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


def _acquires_late(state: Struct, stamp: Value) -> Value:
    """Each of Triton's atomics is a fence too, and must not excuse its own race with a store."""
    is_update = is_write(stamp) & has_strength(stamp, Strength.ATOMIC)
    return state["is_triton"].differs(0) & is_update


@routine(U64, POINTER, inline=False)
def check_write(code: Builder, launch: Value) -> int:
    """A silent store, which leaves the value as it was, races with nothing."""
    state = Struct(SanitizerState, launch)
    stamp, address = state["pending"], state["pending_address"]
    state["pending"], is_shared = 0, address < VARIABLES_END
    with _each_cell(state, state.pointer("pending_cells"), state["pending_size"]) as (cell, offset):
        is_redundant, is_silent = code.cell(BOOL, 0), code.cell(BOOL, 0)
        for name in _STAMPS:
            earlier = cell[name]
            with _if_racing(state, earlier, stamp, is_shared):
                stored = load_bytes(code, state.pointer("pending_host"), state["pending_size"])
                changed = stored ^ state.field("overwritten").load(U128)
                changed = (changed | state.field("unwritten").load(U128)) & _bytes_at(state, offset)
                is_silent.set(changed.equals(0))
                with code.when(is_write(earlier)):
                    is_redundant.set(1)
                    conflicts = changed.differs(0) | _has_wrapped(state, earlier, stamp)
                    conflicts &= ~(is_shared & _is_copy(state, earlier, stamp))
                    with code.when(conflicts & state["poison_count"].equals(0)):
                        undefined.report(state, Hazard.RACE, address + offset, stamp)
                        state["other"] = earlier
                        state["other_block"] = block_of(state, earlier)["number"]
                        state["stop"] = Stop.RACE
                        code.ret(0)
                with code.when(changed.differs(0)):
                    shift = Struct(Region, state.pointer("pending_region"))["alias_shift"]
                    start = address + shift + offset
                    undefined.record_war(code, launch, start, state["granule"], earlier, stamp)
        with code.when(is_plain(stamp)):
            cell["written"] = is_redundant.get().select(stamp | Strength.REDUNDANT, stamp)
            with code.when(~is_silent.get()):
                cell["first"] = cell["latest"] = 0
        with code.when(~is_plain(stamp)):
            _add_to_history(state, cell, stamp, is_shared)
    with code.when(_acquires_late(state, stamp)):
        acquire(state, thread_of(stamp))
    return 0


def flush_write(state: Struct) -> None:
    """Must come between a write and whatever follows it: an access, a fence or a wait."""
    with state.address.code.when(state["pending"].differs(0)):
        check_write(state.address.code, state.address)


@routine(U128, POINTER, POINTER, U64, U64, U64, POINTER, inline=True)
def racing_bytes(
    code: Builder,
    launch: Value,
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
        mask.set(undefined.war_bytes(code, launch, address, size, stamp, conflict))
    with _each_cell(state, cells, size) as (cell, offset):
        for name in _STAMPS:
            earlier = cell[name]
            with _if_racing(state, earlier, stamp, is_shared):
                # Lanes that all store one value may each read it back.
                is_redundant = has_strength(earlier, Strength.REDUNDANT)
                with code.when(~(is_redundant & (thread_of(earlier ^ stamp) < WARP_SIZE))):
                    mask.set(mask.get() | _bytes_at(state, offset))
                    conflict.store(earlier)
                    conflict.offset(8).store(block_of(state, earlier)["number"])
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
    with code.when(reads & ~is_plain(stamp) & ~_acquires_late(state, stamp)):
        acquire(state, thread)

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
        unaliased = address + region["alias_shift"]
        racing.set(racing_bytes(code, launch, cells.get(), unaliased, size, stamp, conflict))

    with code.when(reads & (racing.get() | unwritten.get()).differs(0)):
        target, is_race = writes.select(host, state.field("poisoned")), racing.get().differs(0)
        with code.when(~is_race & state["initcheck"].equals(0)):
            undefined.poison(host, target, size, unwritten.get(), size.like(0))
            pointer.set(target)
        with code.when(is_race | state["initcheck"].differs(0)):
            mask = is_race.select(racing.get(), unwritten.get())
            is_whole = is_race | mask.equals(byte_mask(size))
            kind = is_whole.select(size.like(Undefined.WHOLE), Undefined.PADDING)
            hazard = is_race.select(size.like(Hazard.RACE), Hazard.UNINITIALISED)
            start = address + mask.trailing_zeros().to(U64) / 8
            with code.when(undefined.should_poison(code, launch, kind, hazard, start, stamp)):
                with code.when(is_race):
                    other = conflict.load(U64), conflict.offset(8).load(U64)
                    state["other"], state["other_block"] = other
                undefined.poison(host, target, size, mask, state["pattern"])
                pointer.set(target)

    with code.when(may_race & writes):
        state["pending"], state["pending_address"], state["pending_size"] = stamp, address, size
        state["pending_host"], state["pending_cells"] = host, cells.get()
        state["pending_region"] = region_pointer
        state.field("overwritten").store(load_bytes(code, host, size))
        state.field("unwritten").store(unwritten.get())
    return pointer.get()


@routine(U64, POINTER, U64, BOOL)
def fence(code: Builder, launch: Value, thread: Value, is_device_wide: Value) -> int:
    state = Struct(SanitizerState, launch)
    with code.when(state["is_sanitized"].differs(0)):
        flush_write(state)
        pass_fence(code, launch, thread, is_device_wide)
    return 0
