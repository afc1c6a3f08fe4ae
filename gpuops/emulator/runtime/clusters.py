"""A cluster's barrier, and the addresses of its blocks' shared memory."""

from gpuops.emulator.native.abi import (
    VARIABLE_SHIFT,
    VARIABLES_END,
    Cluster,
    Launch,
    Struct,
    Thread,
    ThreadState,
)
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.sanitizer import causality
from gpuops.emulator.sanitizer.races import flush_write
from gpuops.emulator.sanitizer.state import SanitizerState


def _window_bytes(launch: Struct) -> Value:
    """A block's own variables take the first window of addresses, and each rank has another."""
    windows = (launch["cluster_size"] > 1).select(launch["cluster_size"] + 1, 1)
    return launch["variable_count"] / windows << VARIABLE_SHIFT


def rank_of(launch: Struct, address: Value) -> Value:
    window = address % VARIABLES_END / _window_bytes(launch)
    return window.equals(0).select(launch["cluster_rank"], window - 1)


def address_in(launch: Struct, address: Value, rank: Value, viewer: Value | None = None) -> Value:
    """Of the same shared variable in the block of that rank, for the running block or another."""
    size, viewer = _window_bytes(launch), launch["cluster_rank"] if viewer is None else viewer
    return address % size + rank.equals(viewer).select(0, (rank + 1) * size)


@routine(U64, POINTER, POINTER, BOOL)
def arrive_in_cluster(code: Builder, launch: Value, pointer: Value, releases: Value) -> int:
    state, thread = Struct(SanitizerState, launch), Struct(Thread, pointer)
    cluster = Struct(Cluster, state.pointer("cluster"))
    thread["cluster_arrivals"] += 1
    cluster["has_news"] = 1
    with code.when(state["is_sanitized"].differs(0)):
        flush_write(state)
        # A fence and then a relaxed arrival make a release too.
        node = code.cell(U64, causality.knowledge_of(state, thread["index"])["fenced"])
        with code.when(releases):
            node.set(causality.released(code, launch, thread["index"]))
        cluster["arrivals"] = causality.joined(code, launch, cluster["arrivals"], node.get())
    return 0


@routine(BOOL, POINTER, inline=False)
def release_cluster_barrier(code: Builder, launch_pointer: Value) -> Value:
    """Lets the running block's threads go on from a phase that is complete."""
    launch = Struct(Launch, launch_pointer)
    cluster, missing = Struct(Cluster, launch.pointer("cluster")), code.cell(U64, 0)
    with code.count(0, launch["cluster_size"]) as rank, code.when(missing.get().equals(0)):
        threads = Struct(Thread, cluster.item("threads", rank).address.load(POINTER))
        with code.count(0, launch["thread_count"]) as index:
            thread = threads.neighbour(index)
            has_come = thread["cluster_arrivals"] > cluster["phase"]
            missing.set(
                missing.get() + (~has_come & thread["state"].differs(ThreadState.DONE)).to(U64)
            )
    with code.when(missing.get().equals(0)):
        cluster["phase"] += 1
        cluster["completed"] = cluster["arrivals"]
    released = code.cell(BOOL, 0)
    with code.count(0, launch["thread_count"]) as index:
        thread = Struct(Thread, launch.pointer("threads")).neighbour(index)
        waits = thread["state"].equals(ThreadState.AT_CLUSTER_BARRIER)
        with code.when(waits & (thread["operation"] <= cluster["phase"])):
            causality.acquire(code, launch_pointer, index, cluster["completed"])
            thread["state"], cluster["has_news"] = ThreadState.READY, 1
            released.set(1)
    return released.get()
