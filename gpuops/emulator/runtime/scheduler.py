"""Runs a block's threads in turn.

A kernel is a function that runs one thread until it ends or must wait, and returns its state.
Each warp runs as far as it can before the next starts, in the order of the launch's schedule.
A block in which no thread can go on has deadlocked, which is the synccheck finding.
"""

from gpuops.emulator.native.abi import (
    BARRIERS,
    MATRIX_INSTRUCTIONS,
    WARP_SIZE,
    WHOLE_WARP,
    Cluster,
    Launch,
    Struct,
    Suspension,
    Thread,
    ThreadState,
)
from gpuops.emulator.native.async_abi import clear_async_units
from gpuops.emulator.native.ir import BOOL, POINTER, U8, U64, Builder, Cell, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.runtime import loop_limits as limits
from gpuops.emulator.runtime.clusters import release_cluster_barrier
from gpuops.emulator.runtime.releasing import release_barrier, release_warp
from gpuops.emulator.sanitizer import causality, races
from gpuops.emulator.sanitizer import happens_before as ordering
from gpuops.emulator.sanitizer.state import SanitizerState

PATIENCE = 16  # polls of each spinning thread, before its block gives way


def _nth(launch: Struct, order: str, position: Value) -> Value:
    return launch.field(order).offset(position).load(U8).to(U64)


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


@routine(U64, POINTER, U64)
def start_block(code: Builder, launch_pointer: Value, number: Value) -> int:
    launch = Struct(Launch, launch_pointer)
    row = number / launch["grid_x"]
    launch["index_x"] = number % launch["grid_x"]
    launch["index_y"], launch["index_z"] = row % launch["grid_y"], row / launch["grid_y"]
    is_scheduled = launch["runs_whole_blocks"].equals(0)
    with code.when(is_scheduled), code.count(0, launch["thread_count"]) as index:
        thread = Struct(Thread, launch.pointer("threads")).neighbour(index)
        thread["state"], thread["resume"] = ThreadState.READY, 0
        thread["cluster_arrivals"] = thread["cluster_waits"] = 0
    cluster = Struct(Cluster, launch.pointer("cluster"))
    cluster["phase"] = cluster["arrivals"] = cluster["completed"] = 0
    launch.field("arrived_warps").fill(0, code.constant(U64, 8 * BARRIERS))
    clear_async_units(launch)
    launch["block_loops_end"] = launch["loops"] + launch["loop_limit"]
    with code.when(launch["is_sanitized"].differs(0)):
        causality.forget(code, launch_pointer)
        ordering.begin_block(code, launch_pointer, number)
    return 0


def _give_way_if_spinning(launch: Struct, polls: Cell, flag_reads: Value, more: Value) -> None:
    """After a round in which threads have polled `more` times each."""
    code, reads_flags = more.code, launch["flag_reads"].differs(flag_reads)
    polls.set((reads_flags | (launch["cluster_size"] > 1)).select(polls.get() + more, 0))
    with code.when(polls.get() >= PATIENCE):
        for_any = more.like(Suspension.FOR_ANY_BLOCK)
        launch["suspension"] = reads_flags.select(for_any, Suspension.FOR_ITS_CLUSTER)
        code.ret(0)


@routine(POINTER, POINTER, POINTER)
def run_block(code: Builder, launch_pointer: Value, kernel: Value) -> Value:
    """Returns a thread that faulted or cannot go on, or null if all ended or the block gave way."""
    launch = Struct(Launch, launch_pointer)
    threads = Struct(Thread, launch.pointer("threads"))
    max_polls, polls = code.cell(U64, 1), code.cell(U64, 0)
    flag_reads = code.cell(U64, launch["flag_reads"])  # a spin with barriers takes several rounds
    launch["suspension"] = Suspension.NONE

    with code.loop() as stopped:
        stuck = code.cell(POINTER, 0)
        with code.count(0, launch["thread_count"], WARP_SIZE) as start:
            warp = threads.neighbour(_nth(launch, "warp_order", start / WARP_SIZE) * WARP_SIZE)
            lane_polls = code.cell(U64, max_polls.get())
            with code.loop() as warp_stopped:
                done, waiting = code.cell(U64, 0), code.cell(U64, 0)
                masks = {ThreadState.DONE: done, ThreadState.AT_WARP_OPERATION: waiting}
                with code.count(0, WARP_SIZE) as position:
                    lane = warp.neighbour(index := _nth(launch, "lane_order", position))
                    with code.when(lane["state"].equals(ThreadState.READY)):
                        _run_lane(launch, kernel, lane, lane_polls.get())
                    for state, mask in masks.items():
                        mask.set(mask.get() | (lane["state"].equals(state).to(U64) << index))
                alive = done.get() ^ WHOLE_WARP
                code.jump_if(alive.equals(0), warp_stopped)
                goes_on = release_warp(code, launch_pointer, warp.address, alive, waiting.get())
                with code.when(launch["failed_lane"].differs(0)):
                    code.ret(launch.pointer("failed_lane"))
                code.jump_unless(goes_on, warp_stopped)
                lane_polls.set(1)  # or a spin with a vote in it would never use them up
            with code.when(stuck.get().equals(0) & alive.differs(0)):
                stuck.set(warp.neighbour(alive.trailing_zeros()).address)

        code.jump_if(stuck.get().equals(0), stopped)
        barriers, pollers = code.cell(U64, 0), code.cell(U64, 0)
        at_cluster = code.cell(POINTER, 0)
        with code.count(0, launch["thread_count"]) as index:
            thread = threads.neighbour(index)
            with code.when(thread["state"].equals(ThreadState.POLLING)):
                thread["state"] = ThreadState.READY
                pollers.set(pollers.get() + 1)
            with code.when(thread["state"].equals(ThreadState.AT_CLUSTER_BARRIER)):
                at_cluster.set(thread.address)
            at_barrier = thread["state"].equals(ThreadState.AT_BARRIER)
            waits = at_barrier & (thread["operation"] < BARRIERS)
            barriers.set(barriers.get() | (waits.to(U64) << thread["operation"] % BARRIERS))
        released = code.cell(BOOL, 0)
        with code.each_bit(barriers.get()) as barrier, code.when(~released.get()):
            released.set(release_barrier(code, launch_pointer, barrier))
            with code.when(launch["failed_lane"].differs(0)):
                code.ret(launch.pointer("failed_lane"))
        with code.when(at_cluster.get().differs(0) & ~released.get()):
            released.set(release_cluster_barrier(code, launch_pointer))
        launch["has_moved_on"] |= released.get().to(U64)
        with code.when(pollers.get().differs(0)):
            _give_way_if_spinning(launch, polls, flag_reads.get(), max_polls.get())
            flag_reads.set(launch["flag_reads"])
        # The fewer that poll, the longer each goes on, or scanning the rest would take the time.
        max_polls.set(launch["thread_count"] / pollers.get().at_least(1))
        waits_for_block = launch["flag_reads"].differs(flag_reads.get())
        with code.when(pollers.get().equals(0) & (waits_for_block | (launch["cluster_size"] > 1))):
            max_polls.set(1)  # or a spin with a barrier in it would never use them up
        is_stuck = ~released.get() & pollers.get().equals(0)
        with code.when(is_stuck & at_cluster.get().differs(0)):
            launch["suspension"] = Suspension.AT_CLUSTER_BARRIER
            code.ret(at_cluster.get())
        code.jump_if(is_stuck, stopped)

    # A split warp at a matrix instruction is the cause, and the barrier that others wait at is not.
    with code.when(stuck.get().differs(0)), code.count(0, launch["thread_count"]) as index:
        thread = threads.neighbour(index)
        is_in_warp = thread["state"].equals(ThreadState.AT_WARP_OPERATION)
        with code.when(is_in_warp & (thread["operation"] >= MATRIX_INSTRUCTIONS)):
            code.ret(thread.address)
    return stuck.get()


@routine(POINTER, POINTER, POINTER, POINTER, U64)
def run_blocks(
    code: Builder, launch_pointer: Value, kernel: Value, numbers: Value, count: Value
) -> Value:
    """Runs blocks by their linear numbers, up to the first that fails or gives way."""
    launch, failed = Struct(Launch, launch_pointer), code.cell(POINTER, 0)
    limits.release_python(launch)
    launch["started_blocks"] = 0
    with code.loop() as stopped:
        start_block(code, launch_pointer, numbers.offset(launch["started_blocks"] * 8).load(U64))
        launch["started_blocks"] += 1
        is_one_call = launch["runs_whole_blocks"].differs(0)
        with code.when(is_one_call):
            failed.set(code.call(POINTER, kernel, launch_pointer, launch.pointer("threads")))
        with code.when(~is_one_call):
            failed.set(run_block(code, launch_pointer, kernel))
        is_last = launch["started_blocks"].equals(count)
        code.jump_if(is_last | failed.get().differs(0) | launch["suspension"].differs(0), stopped)
    limits.resume_python(launch)
    return failed.get()


@routine(POINTER, POINTER, POINTER)
def resume_block(code: Builder, launch_pointer: Value, kernel: Value) -> Value:
    launch = Struct(Launch, launch_pointer)
    limits.release_python(launch)
    with code.when(launch["is_sanitized"].differs(0)):
        ordering.begin_turn(code, launch_pointer)
    failed = run_block(code, launch_pointer, kernel)
    limits.resume_python(launch)
    return failed
