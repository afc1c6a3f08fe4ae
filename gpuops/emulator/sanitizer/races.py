"""Holds each access against the stamps that earlier ones left in the shadow of its memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native.abi import VARIABLES_END, WARP_SIZE, Region, Rights, Stop, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, U128, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import (
    SIZE_SHIFT,
    STRENGTH,
    THREAD_SHIFT,
    TIME_SHIFT,
    UPDATES,
    WRITES,
    Strength,
)
from gpuops.emulator.sanitizer import happens_before as ordering
from gpuops.emulator.sanitizer import undefined_values as suspects
from gpuops.emulator.sanitizer.happens_before import (
    block_of,
    is_ordered,
    is_plain,
    is_write,
    thread_of,
)
from gpuops.emulator.sanitizer.pages import byte_mask, cells_of
from gpuops.emulator.sanitizer.state import Doubt, Hazard, SanitizerState, ShadowCell

_STAMPS = ("written", "first", "latest")
_WRAPPING_BYTES = 1 << 31


def stamp_of(watch: Struct, thread: Value, rule: Value) -> Value:
    return (watch["time"] << TIME_SHIFT) | (thread << THREAD_SHIFT) | (rule % (1 << THREAD_SHIFT))


def is_contested(watch: Struct) -> Value:
    """Whether this is a replay, of a block whose reads later writes may race with."""
    is_within = (watch["block"] >= watch["contested_from"]) & (
        watch["block"] < watch["contested_to"]
    )
    return is_within & watch["garbled_count"].differs(0)


@contextmanager
def _each_cell(watch: Struct, first: Value, size: Value) -> Iterator[tuple[Struct, Value]]:
    """A loop over the cells of an access, each with the offset of its bytes."""
    shift = watch["granule"].trailing_zeros()
    with size.code.count(0, size >> shift) as index:
        yield Struct(ShadowCell, first).neighbour(index), index << shift


def _bytes_at(watch: Struct, offset: Value) -> Value:
    return byte_mask(watch["granule"]) << (offset * 8).to(U128)


@contextmanager
def _if_racing(watch: Struct, earlier: Value, stamp: Value, is_shared: Value) -> Iterator[None]:
    code = stamp.code
    with code.when(earlier.differs(0) & is_write(earlier | stamp)):
        both_volatile = (earlier & STRENGTH).equals(Strength.VOLATILE) & (stamp & STRENGTH).equals(
            Strength.VOLATILE
        )
        exchanges = both_volatile & is_write(earlier ^ stamp) & is_shared
        with (
            code.when(is_plain(earlier) | is_plain(stamp) | exchanges),
            code.when(~is_ordered(code, watch.address, earlier, stamp, is_shared)),
        ):
            yield


def _join(watch: Struct, cell: Struct, stamp: Value, is_shared: Value) -> None:
    """Keeps the oldest access that nothing has taken over from, and the latest besides it."""
    code, first = stamp.code, cell["first"]
    manner = first & (WRITES | STRENGTH)
    # An atomic read races with nothing that the other sorts do not.
    covers = manner.equals(stamp & (WRITES | STRENGTH)) | manner.equals(Strength.ATOMIC)
    is_old = (first >> TIME_SHIFT) < watch["barrier_time"]
    takes_over = (covers | is_old) & is_ordered(code, watch.address, first, stamp, is_shared)
    takes_over.select(cell.field("first"), cell.field("latest")).store(stamp)


def _has_wrapped(watch: Struct, earlier: Value, stamp: Value) -> Value:
    """A wrapped index makes a late block repeat an early one's writes, values and all."""
    region = Struct(Region, watch.pointer("pending_region"))
    is_vast = watch["is_sampled"].differs(0) & (region["size"] >= _WRAPPING_BYTES)
    is_flag = watch["pending_address"].equals(region["address"])
    return is_vast & ~is_flag & thread_of(earlier).equals(thread_of(stamp))


@routine(U64, POINTER, inline=False)
def judge_write(code: Builder, launch: Value) -> int:
    """A write that leaves the value as it was races with nothing."""
    watch = Struct(SanitizerState, launch)
    stamp, address = watch["pending"], watch["pending_address"]
    watch["pending"], is_shared = 0, address < VARIABLES_END
    with _each_cell(watch, watch.pointer("pending_cells"), watch["pending_size"]) as (cell, offset):
        is_echo, is_silent = code.cell(BOOL, 0), code.cell(BOOL, 0)
        for name in _STAMPS:
            earlier = cell[name]
            with _if_racing(watch, earlier, stamp, is_shared):
                news = watch.pointer("pending_host").load(U128) ^ watch.field("overwritten").load(
                    U128
                )
                news = (news | watch.field("unwritten").load(U128)) & _bytes_at(watch, offset)
                is_silent.set(news.equals(0))
                with code.when(is_write(earlier)):
                    is_echo.set(1)
                    clashes = news.differs(0) | _has_wrapped(watch, earlier, stamp)
                    with code.when(clashes & watch["garbled_count"].equals(0)):
                        suspects.note(watch, Hazard.RACE, address + offset, stamp)
                        watch["other"] = earlier
                        watch["other_block"] = block_of(watch, earlier)["number"]
                        watch["stop"] = Stop.RACE
                        code.give(0)
                with code.when(news.differs(0)):
                    suspects.contest(
                        code, launch, address + offset, watch["granule"], earlier, stamp
                    )
        with code.when(is_plain(stamp)):
            cell["written"] = is_echo.get().select(stamp | Strength.ECHO, stamp)
            with code.when(~is_silent.get()):
                cell["first"] = cell["latest"] = 0
        with code.when(~is_plain(stamp)):
            _join(watch, cell, stamp, is_shared)
    return 0


def settle(watch: Struct) -> None:
    """Must come between a write and whatever follows it: an access, a fence or a wait."""
    with watch.address.code.when(watch["pending"].differs(0)):
        judge_write(watch.address.code, watch.address)


@routine(U128, POINTER, POINTER, U64, U64, U64, POINTER, inline=True)
def racing_bytes(
    code: Builder,
    launch: Value,
    cells: Value,
    address: Value,
    size: Value,
    stamp: Value,
    rival: Value,
) -> Value:
    """Notes a read. `rival` gets the stamp and block of a write that it races with."""
    watch, is_shared, mask = (
        Struct(SanitizerState, launch),
        address < VARIABLES_END,
        code.cell(U128, 0),
    )
    with code.when(is_contested(watch)):
        mask.set(suspects.contested_bytes(code, launch, address, size, stamp, rival))
    with _each_cell(watch, cells, size) as (cell, offset):
        for name in _STAMPS:
            earlier = cell[name]
            with _if_racing(watch, earlier, stamp, is_shared):
                # Lanes that all store one value may each read it back.
                is_own = (earlier & STRENGTH).equals(Strength.ECHO) & (
                    thread_of(earlier ^ stamp) < WARP_SIZE
                )
                with code.when(~is_own):
                    mask.set(mask.get() | _bytes_at(watch, offset))
                    rival.store(earlier)
                    rival.offset(8).store(block_of(watch, earlier)["number"])
        _join(watch, cell, stamp, is_shared)
    return mask.get()


@routine(POINTER, POINTER, POINTER, U64, U64, POINTER, U64, inline=False)
def watched_pointer(
    code: Builder,
    launch: Value,
    region_pointer: Value,
    thread: Value,
    address: Value,
    host: Value,
    rule: Value,
) -> Value:
    """The pointer that an access is to use, which may lead to garbage. Null stops the launch."""
    watch, region = Struct(SanitizerState, launch), Struct(Region, region_pointer)
    settle(watch)
    with code.when(watch["stop"].differs(0)):
        code.give(0)
    size, writes = rule >> SIZE_SHIFT, is_write(rule)
    stamp = stamp_of(watch, thread, rule)
    reads = ~writes | (rule & UPDATES).differs(0)
    with code.when(reads & ~is_plain(stamp)):
        ordering.acquire(watch, thread)

    cells = code.cell(POINTER, 0)
    with code.when((region["rights"] & Rights.LOCAL).equals(0)):
        cells.set(cells_of(code, launch, region_pointer, address, host, size, writes))
        with code.when(cells.get().equals(0)):
            code.give(0)
    may_race = cells.get().differs(0) & watch["checks_races"].differs(0)

    unwritten, pointer = code.cell(U128, 0), code.cell(POINTER, host)
    with code.when(region["all_written"].equals(0)):
        marks = host.offset(region["marks"])
        unwritten.set(~marks.load(U128) & byte_mask(size))
        with code.when(writes & unwritten.get().differs(0)):
            marks.store(marks.load(U128) | unwritten.get())

    racing, rival = code.cell(U128, 0), code.cell(U128).address
    with code.when(may_race & ~writes):
        racing.set(racing_bytes(code, launch, cells.get(), address, size, stamp, rival))

    with code.when(reads & (racing.get() | unwritten.get()).differs(0)):
        target, is_race = writes.select(host, watch.field("garbage")), racing.get().differs(0)
        with code.when(~is_race & watch["checks_values"].equals(0)):
            suspects.garble(host, target, unwritten.get(), size.like(0))
            pointer.set(target)
        with code.when(is_race | watch["checks_values"].differs(0)):
            mask = is_race.select(racing.get(), unwritten.get())
            is_whole = is_race | mask.equals(byte_mask(size))
            doubt = is_whole.select(size.like(Doubt.WHOLE), Doubt.PADDING)
            hazard = is_race.select(size.like(Hazard.RACE), Hazard.UNWRITTEN)
            start = address + mask.trailing_zeros().to(U64) / 8
            with code.when(suspects.is_garbled(code, launch, doubt, hazard, start, stamp)):
                with code.when(is_race):
                    watch["other"], watch["other_block"] = (
                        rival.load(U64),
                        rival.offset(8).load(U64),
                    )
                suspects.garble(host, target, mask, watch["pattern"])
                pointer.set(target)

    with code.when(may_race & writes):
        watch["pending"], watch["pending_address"], watch["pending_size"] = stamp, address, size
        watch["pending_host"], watch["pending_cells"] = host, cells.get()
        watch["pending_region"] = region_pointer
        watch.field("overwritten").store(host.load(U128))
        watch.field("unwritten").store(unwritten.get())
    return pointer.get()


@routine(U64, POINTER, U64, BOOL)
def fence(code: Builder, launch: Value, thread: Value, is_device_wide: Value) -> int:
    watch = Struct(SanitizerState, launch)
    with code.when(watch["is_watched"].differs(0)):
        settle(watch)
        ordering.pass_fence(code, launch, thread, is_device_wide)
    return 0
