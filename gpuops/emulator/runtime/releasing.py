"""Releases threads that wait for one another: at warp operations, and at barriers."""

from collections.abc import Callable

from gpuops.emulator.native.abi import (
    ARRIVAL,
    MATRIX_INSTRUCTIONS,
    SYNCWARP,
    WARP_SIZE,
    WARPGROUP_INSTRUCTIONS,
    WARPGROUP_SIZE,
    WHOLE_WARP,
    Launch,
    MatrixInstruction,
    Struct,
    Thread,
    ThreadState,
)
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.sanitizer import causality
from gpuops.emulator.sanitizer import happens_before as ordering
from gpuops.emulator.sanitizer.state import SanitizerState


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


def _order(launch: Struct, warp: Struct, members: Value, syncs: Value) -> None:
    with members.code.when(launch["is_sanitized"].differs(0)):
        width = (launch["thread_count"] - warp["index"]).at_most(WARP_SIZE)
        is_everyone = (~members).trailing_zeros() >= width
        number = warp["index"] / WARP_SIZE
        ordering.sync_warp(members.code, launch.address, number, members, is_everyone, syncs)
        causality.share_in_warp(
            Struct(SanitizerState, launch.address), number, members, is_everyone
        )


def _run_matrix_instructions(launch: Struct, warp: Struct, first: Value, size: int) -> None:
    """Like a shuffle, each shows that the lanes' earlier reads have ended, and orders no writes."""
    code, number = first.code, first.code.cell(U64, first)

    def order() -> None:
        with code.count(0, size, WARP_SIZE) as index:
            _order(launch, warp.neighbour(index), first.like(WHOLE_WARP), code.constant(BOOL, 0))

    with code.loop() as finished:
        order()
        call = Struct(MatrixInstruction, launch.pointer("matrix_instructions")).neighbour(
            number.get()
        )
        failed = code.call(POINTER, call.pointer("run"), launch.address, warp.address, call.address)
        with code.when(failed.differs(0)):
            launch["failed_lane"] = failed
            code.ret(0)
        code.jump_if(call["is_last"].differs(0), finished)
        number.set(number.get() + 1)
    order()


def _release_for_matrices(launch: Struct, warp: Struct, operation: Value) -> None:
    """The warp is whole. It returns from the routine, unless it must wait for its warpgroup."""
    code = operation.code

    def go_on() -> None:
        with code.count(0, WARP_SIZE) as index:
            warp.neighbour(index)["state"] = ThreadState.READY
        code.ret(1)

    with code.when(operation < WARPGROUP_INSTRUCTIONS):
        _run_matrix_instructions(launch, warp, operation - MATRIX_INSTRUCTIONS, WARP_SIZE)
        go_on()
    first, arrived = warp.neighbour(-(warp["index"] % WARPGROUP_SIZE)), code.cell(U64, 0)
    with code.count(0, (launch["thread_count"] - first["index"]).at_most(WARPGROUP_SIZE)) as index:
        thread = first.neighbour(index)
        waits = thread["state"].equals(ThreadState.AT_WARP_OPERATION)
        arrived.set(arrived.get() + (waits & thread["operation"].equals(operation)).to(U64))
    with code.when(arrived.get().equals(WARPGROUP_SIZE)):
        _run_matrix_instructions(launch, first, operation - WARPGROUP_INSTRUCTIONS, WARPGROUP_SIZE)
        with code.count(0, WARPGROUP_SIZE) as index:
            first.neighbour(index)["state"] = ThreadState.POLLING  # so that they get another turn
        go_on()


def _arrive(launch: Struct, leader: Struct, barrier: Value) -> None:
    code, warp = barrier.code, leader["index"] / WARP_SIZE
    arrived, bit = launch.item("arrived_warps", barrier), warp.like(1) << warp
    with code.when((arrived.get() & bit).differs(0)):
        leader["site"] += 1
        leader["fault_address"], launch["failed_lane"] = barrier, leader.address
        code.ret(0)
    with code.when(launch["is_sanitized"].differs(0)):
        ordering.arrive(code, launch.address, barrier, warp, arrived.get().equals(0))
        causality.leave_at_barrier(Struct(SanitizerState, launch.address), barrier, warp)
    launch.item("barrier_counts", barrier).set(count := leader["offered"])
    warps = arrived.get() | bit
    arrived.set((warps.intrinsic("ctpop") * WARP_SIZE >= count).select(0, warps))


@routine(BOOL, POINTER, POINTER, U64, U64)
def release_warp(
    code: Builder, launch_pointer: Value, first_lane: Value, alive: Value, at_operations: Value
) -> Value:
    """Releases each group of lanes that is complete. Tells whether there was one."""
    launch, warp = Struct(Launch, launch_pointer), Struct(Thread, first_lane)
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
        is_matrix = operation >= MATRIX_INSTRUCTIONS
        with code.when(is_matrix & group.equals(WHOLE_WARP)):
            _release_for_matrices(launch, warp, operation)
        with code.when(~is_matrix & group.equals(members & alive)):
            with code.when(operation >= ARRIVAL):
                _arrive(launch, leader, operation - ARRIVAL)
            _release(warp, group)
            released.set(1)
            _order(launch, warp, members, operation.equals(SYNCWARP))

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


def _require_same_call(launch: Struct, first: Cell, thread: Struct) -> None:
    code = thread.address.code
    first.set(first.get().equals(0).select(thread.address, first.get()))
    other = Struct(Thread, first.get())
    with code.when(other["call"].differs(thread["call"])):
        thread["site"] += 1
        thread["fault_address"], launch["failed_lane"] = other["site"], thread.address
        code.ret(0)


@routine(BOOL, POINTER, U64)
def release_barrier(code: Builder, launch_pointer: Value, barrier: Value) -> Value:
    """Releases one barrier if it is complete. As on a GPU, threads that ended count as there."""
    launch = Struct(Launch, launch_pointer)
    threads = Struct(Thread, launch.pointer("threads"))

    def waits(thread: Struct) -> Value:
        return thread["state"].equals(ThreadState.AT_BARRIER) & thread["operation"].equals(barrier)

    alive, votes, waiters, end, warps, running = (code.cell(U64, 0) for _ in range(6))
    passing = launch.item("arrived_warps", barrier)  # which do not wait
    has_passers = passing.get().differs(0)
    arrived = code.cell(U64, passing.get().intrinsic("ctpop") * WARP_SIZE)
    expected = code.cell(U64, has_passers.select(launch.item("barrier_counts", barrier).get(), 0))
    with code.count(0, launch["thread_count"], WARP_SIZE) as first:
        warp = threads.neighbour(first)
        lanes = first.like(WHOLE_WARP)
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
    first_caller = code.cell(POINTER, 0)
    with code.when(complete), code.count(0, end.get()) as index:
        thread = threads.neighbour(index)
        with code.when(waits(thread)):
            with code.when(thread["call"].differs(0) & launch["is_sanitized"].differs(0)):
                _require_same_call(launch, first_caller, thread)
            thread["group"], thread["votes"] = waiters.get(), votes.get()
            thread["state"] = ThreadState.READY
    with code.when(complete):
        # Scanning idle threads takes time too, which the loop limit is there to bound.
        launch["loops"] += (launch["thread_count"] - waiters.get()) / 4
        with code.when(launch["is_sanitized"].differs(0)):
            # A barrier with a count does not wait for warps to end, so it orders none that did.
            is_whole = expected.get().equals(0) | (arrived.get() >= launch["thread_count"])
            is_everyone = is_whole & ~has_passers & waiters.get().equals(running.get())
            ordering.pass_barrier(code, launch_pointer, barrier, warps.get(), is_everyone)
            state = Struct(SanitizerState, launch_pointer)
            causality.share_at_barrier(state, barrier, warps.get(), is_everyone)
        passing.set(0)
    return complete
