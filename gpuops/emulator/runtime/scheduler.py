"""Runs a block's threads in turn, and releases those that wait for one another.

A kernel is a function that runs one thread until it ends or must wait, and returns its state.
Blocks run one after another; within one, each warp runs as far as it can before the next starts.
A block in which no thread can go on has deadlocked, which is the synccheck finding.
"""

from collections.abc import Callable

from gpuops.emulator.native.abi import SYNCWARP, WARP_SIZE, Launch, Struct, Thread, ThreadState
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime import loop_limits as limits
from gpuops.emulator.sanitizer import happens_before as ordering
from gpuops.emulator.sanitizer import races
from gpuops.emulator.sanitizer.state import SanitizerState

_BARRIERS = 16
_WHOLE_WARP = (1 << WARP_SIZE) - 1


def _lanes_where(warp: Struct, among: Value, test: Callable[[Struct], Value]) -> Value:
    mask = among.code.cell(U64, 0)
    with among.code.each_bit(among) as lane:
        mask.set(mask.get() | (test(warp.neighbour(lane)).to(U64) << lane))
    return mask.get()


def _release(warp: Struct, group: Value) -> None:
    votes = _lanes_where(warp, group, lambda lane: lane["offered"].differs(0))
    with warp.address.code.each_bit(group) as index:
        lane = warp.neighbour(index)
        # A copy, since this lane may offer its next operand before the others have resumed.
        lane["published"] = lane["offered"]
        lane["group"], lane["votes"], lane["state"] = group, votes, ThreadState.READY


@routine(BOOL, POINTER, POINTER, U64, U64)
def release_warp(
    code: Builder, launch: Value, first_lane: Value, alive: Value, at_operations: Value
) -> Value:
    """Releases each group of lanes that is complete. Tells whether there was one."""
    warp = Struct(Thread, first_lane)
    waiting, released = code.cell(U64, at_operations), code.cell(BOOL, 0)
    with code.loop() as finished:
        code.jump_if(waiting.get().equals(0), finished)
        leader = warp.neighbour(waiting.get().trailing_zeros())
        members, operation = leader["members"], leader["operation"]
        group = _lanes_where(
            warp,
            waiting.get(),
            lambda lane: lane["members"].equals(members) & lane["operation"].equals(operation),
        )
        waiting.set(waiting.get() & ~group)
        with code.when(group.equals(members & alive)):
            _release(warp, group)
            released.set(1)
            with code.when(Struct(Launch, launch)["is_sanitized"].differs(0)):
                width = (Struct(Launch, launch)["thread_count"] - warp["index"]).at_most(WARP_SIZE)
                is_everyone = (~members).trailing_zeros() >= width
                sync = members, is_everyone, operation.equals(SYNCWARP)
                ordering.sync_warp(code, launch, warp["index"] / WARP_SIZE, *sync)

    with code.when(released.get()):
        code.ret(1)

    # `activemask` names no members. Releasing the earliest lets stragglers catch up with the rest.
    converging = _lanes_where(
        warp, alive, lambda lane: lane["state"].equals(ThreadState.AT_ACTIVEMASK)
    )
    with code.when(converging.differs(0)):
        earliest = code.cell(U64, -1)
        with code.each_bit(converging) as index:
            earliest.set(earliest.get().at_most(warp.neighbour(index)["site"]))
        site = earliest.get()
        _release(warp, _lanes_where(warp, converging, lambda lane: lane["site"].equals(site)))
    return converging.differs(0)


@routine(BOOL, POINTER, U64)
def release_barrier(code: Builder, launch_pointer: Value, barrier: Value) -> Value:
    """Releases one barrier if it is complete. As on a GPU, threads that ended count as there."""
    launch = Struct(Launch, launch_pointer)
    threads = Struct(Thread, launch.pointer("threads"))

    def waits(thread: Struct) -> Value:
        return thread["state"].equals(ThreadState.AT_BARRIER) & thread["operation"].equals(barrier)

    arrived, alive, expected, votes, waiters, end = (code.cell(U64, 0) for _ in range(6))
    warps, running = code.cell(U64, 0), code.cell(U64, 0)
    with code.count(0, launch["thread_count"], WARP_SIZE) as first:
        warp = threads.neighbour(first)
        lanes = first.like(_WHOLE_WARP)
        here = _lanes_where(warp, lanes, waits)
        done = _lanes_where(warp, lanes ^ here, lambda lane: lane["state"].equals(ThreadState.DONE))
        alive.set(alive.get() + done.equals(lanes).select(0, first.like(WARP_SIZE)))
        running.set(running.get() + (done ^ lanes).intrinsic("ctpop"))
        # A barrier with a count takes the first warps that make it up, and leaves the rest.
        has_room = expected.get().equals(0) | (arrived.get() < expected.get())
        with code.when(here.differs(0) & has_room):
            warps.set(warps.get() | (first.like(1) << first / WARP_SIZE))
            end.set(first + WARP_SIZE)
            arrived.set(arrived.get() + (here | done).intrinsic("ctpop"))
            waiters.set(waiters.get() + here.intrinsic("ctpop"))
            with code.each_bit(here) as index:
                votes.set(votes.get() + warp.neighbour(index)["offered"])
                expected.set(warp.neighbour(index)["members"])

    needed = expected.get().equals(0).select(alive.get(), expected.get())
    complete = waiters.get().differs(0) & (arrived.get() >= needed)
    with code.when(complete), code.count(0, end.get()) as index:
        thread = threads.neighbour(index)
        with code.when(waits(thread)):
            thread["group"], thread["votes"] = waiters.get(), votes.get()
            thread["state"] = ThreadState.READY
    with code.when(complete):
        # Scanning idle threads takes time too, which the loop limit is there to bound.
        launch["loops"] += (launch["thread_count"] - waiters.get()) / 4
        with code.when(launch["is_sanitized"].differs(0)):
            # A barrier with a count does not wait for warps to end, so it orders none that did.
            is_whole = expected.get().equals(0) | (arrived.get() >= launch["thread_count"])
            is_everyone = is_whole & waiters.get().equals(running.get())
            ordering.pass_barrier(code, launch_pointer, barrier, warps.get(), is_everyone)
    return complete


def _run_lane(launch: Struct, kernel: Value, lane: Struct, max_polls: Value) -> None:
    """Runs a thread until it waits, or has polled `max_polls` times. Returns it if it fails."""
    code, polls = kernel.code, kernel.code.cell(U64, 0)
    with code.loop() as paused:
        lane["state"] = state = code.call(U64, kernel, launch.address, lane.address)
        with code.when(launch["is_sanitized"].differs(0)):
            races.flush_write(Struct(SanitizerState, launch.address))
        with code.when(state.equals(ThreadState.FAULTED) | launch["stop"].differs(0)):
            code.ret(lane.address)
        polls.set(polls.get() + 1)
        code.jump_if(state.differs(ThreadState.POLLING) | (polls.get() >= max_polls), paused)


@routine(POINTER, POINTER, POINTER)
def run_block(code: Builder, launch_pointer: Value, kernel: Value) -> Value:
    """Returns a thread that faulted or can never go on, or null if all ended."""
    launch = Struct(Launch, launch_pointer)
    threads = Struct(Thread, launch.pointer("threads"))
    with code.count(0, launch["thread_count"]) as index:
        thread = threads.neighbour(index)
        thread["state"], thread["resume"] = ThreadState.READY, 0
    launch["block_loops_end"] = launch["loops"] + launch["loop_limit"]
    max_polls = code.cell(U64, 1)

    with code.loop() as stopped:
        stuck = code.cell(POINTER, 0)
        with code.count(0, launch["thread_count"], WARP_SIZE) as first:
            warp = threads.neighbour(first)
            with code.loop() as warp_stopped:
                done, waiting = code.cell(U64, 0), code.cell(U64, 0)
                masks = {ThreadState.DONE: done, ThreadState.AT_WARP_OPERATION: waiting}
                with code.count(0, WARP_SIZE) as index:
                    lane = warp.neighbour(index)
                    with code.when(lane["state"].equals(ThreadState.READY)):
                        _run_lane(launch, kernel, lane, max_polls.get())
                    for state, mask in masks.items():
                        mask.set(mask.get() | (lane["state"].equals(state).to(U64) << index))
                alive = done.get() ^ _WHOLE_WARP
                code.jump_if(alive.equals(0), warp_stopped)
                goes_on = release_warp(code, launch_pointer, warp.address, alive, waiting.get())
                code.jump_if(~goes_on, warp_stopped)
            with code.when(stuck.get().equals(0) & alive.differs(0)):
                stuck.set(warp.neighbour(alive.trailing_zeros()).address)

        code.jump_if(stuck.get().equals(0), stopped)
        barriers, pollers = code.cell(U64, 0), code.cell(U64, 0)
        with code.count(0, launch["thread_count"]) as index:
            thread = threads.neighbour(index)
            with code.when(thread["state"].equals(ThreadState.POLLING)):
                thread["state"] = ThreadState.READY
                pollers.set(pollers.get() + 1)
            at_barrier = thread["state"].equals(ThreadState.AT_BARRIER)
            waits = at_barrier & (thread["operation"] < _BARRIERS)
            barriers.set(barriers.get() | (waits.to(U64) << thread["operation"] % _BARRIERS))
        # The fewer that poll, the longer each goes on, or scanning the rest would take the time.
        max_polls.set(launch["thread_count"] / pollers.get().at_least(1))
        released = code.cell(BOOL, 0)
        with code.each_bit(barriers.get()) as barrier, code.when(~released.get()):
            released.set(release_barrier(code, launch_pointer, barrier))
        code.jump_if(~released.get() & pollers.get().equals(0), stopped)
    return stuck.get()


@routine(POINTER, POINTER, POINTER, U64, U64)
def run_blocks(
    code: Builder, launch_pointer: Value, kernel: Value, start: Value, stop: Value
) -> int:
    """Runs blocks by their linear index, up to the first that fails."""
    launch = Struct(Launch, launch_pointer)
    limits.release_python(launch)
    with code.count(start, stop) as block:
        with code.when(launch["is_sanitized"].differs(0)):
            ordering.begin_block(code, launch_pointer, block)
        row = block / launch["grid_x"]
        launch["index_x"] = block % launch["grid_x"]
        launch["index_y"], launch["index_z"] = row % launch["grid_y"], row / launch["grid_y"]
        failed = run_block(code, launch_pointer, kernel)
        with code.when(failed.differs(0)):
            limits.resume_python(launch)
            code.ret(failed)
    limits.resume_python(launch)
    return 0
