"""TMA and `wgmma` read shared memory through the async proxy, which sees a plain write only after a
`fence.proxy.async`.

Any thread's fence between the write and the read counts. So a right kernel always passes, and a
fence in the wrong thread shows only under a schedule that runs that thread early.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native.abi import PAGE_BYTES, Cluster, Launch, Rights, Stop, Struct, Thread
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import TIME_SHIFT, Semantics, has, is_in_flight, is_write
from gpuops.emulator.runtime.access import region_of
from gpuops.emulator.sanitizer.conflicts import descriptor_of
from gpuops.emulator.sanitizer.happens_before import tick, turn_of
from gpuops.emulator.sanitizer.pages import cell_at, directory_entry
from gpuops.emulator.sanitizer.races import flush_write, stamp_of
from gpuops.emulator.sanitizer.state import Hazard, Page, SanitizerState, ShadowCell
from gpuops.emulator.sanitizer.undefined_values import report


def _cluster(launch: Value) -> Struct:
    return Struct(Cluster, Struct(Launch, launch).pointer("cluster"))


@routine(U64, POINTER, inline=False)
def moment(code: Builder, launch: Value) -> Value:
    """A time that is after every access so far, and not after any to come."""
    state = Struct(SanitizerState, launch)
    with code.when(state["is_sanitized"].equals(0)):
        code.ret(0)
    flush_write(state)
    return tick(state)


@routine(U64, POINTER, inline=False)
def pass_proxy_fence(code: Builder, launch: Value) -> int:
    with code.when(Struct(Launch, launch)["is_sanitized"].differs(0)):
        _cluster(launch)["proxy_fence_time"] = moment(code, launch)
    return 0


@contextmanager
def _each_write(launch: Value, address: Value, size: Value) -> Iterator[tuple[Value, Value]]:
    """The stamp and address of each last write to some shared memory, if races are looked for."""
    code, state = launch.code, Struct(SanitizerState, launch)
    with code.when(state["is_sanitized"].equals(0)):
        code.ret(1)
    region = region_of(state, address)
    offset = address - region["address"]
    is_inside = (offset < region["size"]) & (offset + size <= region["size"])
    with code.when(
        state["racecheck"].equals(0) | ~is_inside | ~has(region["rights"], Rights.CLUSTER)
    ):
        code.ret(1)
    flush_write(state)
    position = code.cell(U64, address)
    with code.loop() as finished:
        code.jump_if((at := position.get()) >= address + size, finished)
        page = Struct(Page, state.pointer("arena").offset(directory_entry(region, at).load(U64)))
        granule = page["granule"]
        position.set((at | (granule - 1) % PAGE_BYTES) + 1)  # past a page that has no cells
        with code.when(granule.differs(0)):
            cell = Struct(ShadowCell, cell_at(page, at % PAGE_BYTES >> granule.trailing_zeros()))
            with code.count(0, len(ShadowCell._fields_)) as index:
                stamp = cell.item("written", index).get()
                with code.when(is_write(stamp) & (stamp >> TIME_SHIFT >= state["cluster_start"])):
                    yield stamp, at


def _stop(
    launch: Value, thread: Value, site: Value, hazard: Hazard, write: Value, at: Value
) -> None:
    state = Struct(SanitizerState, launch)
    desc = state.pointer("descriptors").offset(site * 8).load(U64)
    with site.code.when(state["poison_count"].equals(0)):
        report(state, hazard, at, stamp_of(state, Struct(Thread, thread)["index"], desc))
        state["other"], state["other_block"] = write, turn_of(state, write)["number"]
        state["stop"] = Stop.RACE
        site.code.ret(0)


@routine(BOOL, POINTER, POINTER, U64, U64, U64, inline=False)
def check_proxy_fence(code: Builder, launch: Value, thread: Value, *read: Value) -> int:
    """Of a read through the async proxy: its address, its bytes and its site. False at a finding.

    It checks no bounds, and records no access. What a copy has written, by `cp.async` too, passes.
    """
    state, (address, size, site) = Struct(SanitizerState, launch), read
    with (
        _each_write(launch, address, size) as (write, at),
        code.when(
            (write >> TIME_SHIFT >= _cluster(launch)["proxy_fence_time"]) & ~is_in_flight(write)
        ),
        code.when(~has(descriptor_of(state, write), Semantics.LANDS)),
    ):
        _stop(launch, thread, site, Hazard.UNFENCED, write, at)
    return 1


@routine(BOOL, POINTER, POINTER, U64, U64, U64, U64, inline=False)
def check_unchanged(code: Builder, launch: Value, thread: Value, *read: Value) -> int:
    """As that, for the end of a read that began at a `moment`, which is the last argument."""
    address, size, site, start = read
    with _each_write(launch, address, size) as (write, at), code.when(write >> TIME_SHIFT >= start):
        _stop(launch, thread, site, Hazard.OVERWRITTEN, write, at)
    return 1
