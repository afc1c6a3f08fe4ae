"""Runs a block's threads in turn.

A kernel is a function that runs one thread until it ends or must wait, and returns its state.
Blocks run one after another; within one, each warp runs as far as it can before the next starts.
A block in which no thread can go on has deadlocked, which is the synccheck finding.
"""

from gpuops.emulator.native.abi import (
    BARRIERS,
    MATRIX_INSTRUCTIONS,
    WARP_SIZE,
    WHOLE_WARP,
    Launch,
    Struct,
    Thread,
    ThreadState,
)
from gpuops.emulator.native.async_abi import clear_async_units
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime import loop_limits as limits
from gpuops.emulator.runtime.releasing import release_barrier, release_warp
from gpuops.emulator.sanitizer import causality, races
from gpuops.emulator.sanitizer import happens_before as ordering
from gpuops.emulator.sanitizer.state import SanitizerState


def _run_lane(launch: Struct, kernel: Value, lane: Struct, max_polls: Value) -> None:
    """Runs a thread until it waits, or has polled `max_polls` times. Returns it if it fails."""
    code, polls = kernel.code, kernel.code.cell(U64, 0)
    with code.loop() as paused:
        launch["resumptions"] += 1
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
    launch.field("arrived_warps").fill(0, code.constant(U64, 8 * BARRIERS))
    clear_async_units(launch)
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
                alive = done.get() ^ WHOLE_WARP
                code.jump_if(alive.equals(0), warp_stopped)
                goes_on = release_warp(code, launch_pointer, warp.address, alive, waiting.get())
                with code.when(launch["failed_lane"].differs(0)):
                    code.ret(launch.pointer("failed_lane"))
                code.jump_unless(goes_on, warp_stopped)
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
            waits = at_barrier & (thread["operation"] < BARRIERS)
            barriers.set(barriers.get() | (waits.to(U64) << thread["operation"] % BARRIERS))
        # The fewer that poll, the longer each goes on, or scanning the rest would take the time.
        max_polls.set(launch["thread_count"] / pollers.get().at_least(1))
        released = code.cell(BOOL, 0)
        with code.each_bit(barriers.get()) as barrier, code.when(~released.get()):
            released.set(release_barrier(code, launch_pointer, barrier))
        code.jump_if(~released.get() & pollers.get().equals(0), stopped)

    # A split warp at a matrix instruction is the cause, and the barrier that others wait at is not.
    with code.when(stuck.get().differs(0)), code.count(0, launch["thread_count"]) as index:
        thread = threads.neighbour(index)
        is_in_warp = thread["state"].equals(ThreadState.AT_WARP_OPERATION)
        with code.when(is_in_warp & (thread["operation"] >= MATRIX_INSTRUCTIONS)):
            code.ret(thread.address)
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
            causality.forget(code, launch_pointer)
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
