"""What a thread knows of the accesses that no barrier puts in its past.

Vector clocks over a whole grid would cost too much to join. So knowledge is a node of a graph that
only grows: a fact about some accesses, or the union of two nodes. Only an access that would
otherwise race searches it. A node goes by its offset in the arena, and 0 knows nothing.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuops.emulator.native.abi import BARRIERS, WARP_SIZE, WHOLE_WARP, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Value, ValueLike
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import TIME_SHIFT, MemoryScope, thread_of
from gpuops.emulator.sanitizer import happens_before as clocks
from gpuops.emulator.sanitizer.pages import allocate
from gpuops.emulator.sanitizer.state import (
    RECENT_JOINS,
    WARPS,
    Knowledge,
    KnowledgeNode,
    KnownUntil,
    SanitizerState,
)

# A fact is about the whole block, a warp or a thread. These are their places in a block's table.
_BLOCK, _WARPS, _THREADS = 0, 1, 1 + WARPS
_PASSED_ON = range(0, Knowledge.seen.offset, 8)
_ARRIVALS = WARPS * WARP_SIZE  # each barrier has an entry after the threads'
KNOWLEDGE_ENTRIES = _ARRIVALS + BARRIERS
_LOOPS_PER_FENCE = 16  # each grows the graph, so an endless spin with one must stop sooner


def knowledge_of(state: Struct, thread: Value) -> Struct:
    return Struct(Knowledge, state.pointer("knowledge")).neighbour(thread)


def by_scope(holder: Struct, name: str, scope: int) -> Cell:
    return Cell(holder.field(name).offset(8 * scope), U64)


def _node(state: Struct, offset: Value) -> Struct:
    return Struct(KnowledgeNode, state.pointer("arena").offset(offset))


@routine(U64, POINTER, U64, U64, U64, U64, inline=False)
def add_node(code: Builder, launch: Value, *fields: Value) -> Value:
    state = Struct(SanitizerState, launch)
    offset = allocate(code, launch, ctypes.sizeof(KnowledgeNode))
    with code.when(offset.differs(0)):
        node = _node(state, offset)
        node["left"], node["right"], node["about"], node["until"] = fields
        node["previous"], node["time"] = state["last_node"], state["time"]
        node["first_turn"], state["last_node"] = state["first_turn"], offset
    return offset


@routine(U64, POINTER, U64, U64)
def joined(code: Builder, launch: Value, one: Value, other: Value) -> Value:
    """Threads that join the same two in turn get the same node, and so can share a search."""
    state, older, newer = Struct(SanitizerState, launch), one.at_most(other), one.at_least(other)
    with code.when(older.equals(0) | older.equals(newer)):
        code.ret(newer)

    def has(node: Value, child: Value) -> Value:
        return _node(state, node)["left"].equals(child) | _node(state, node)["right"].equals(child)

    with code.when(has(newer, older)):
        code.ret(newer)
    recent = state.item("recent_joins", ((older + newer * 3) >> 6) % RECENT_JOINS)
    last = recent.get()
    with code.when(last.differs(0)), code.when(has(last, older) & has(last, newer)):
        code.ret(last)
    recent.set(add_node(code, launch, older, newer, 0, 0))
    return recent.get()


def join_into(state: Struct, cell: Cell, node: Value) -> None:
    cell.set(joined(node.code, state.address, cell.get(), node))


def note_change(state: Struct, thread: Value) -> None:
    """The thread now has something to pass on at its next barrier."""
    warp = thread.like(1) << thread / WARP_SIZE
    for name in ("knowing_warps", "news_for_warps", "news_for_block"):
        state[name] |= warp


@routine(U64, POINTER, U64, inline=False)
def released(code: Builder, launch: Value, thread: Value) -> Value:
    """All that the thread has done, all that happens before that, and all that it has acquired."""
    state = Struct(SanitizerState, launch)
    with code.when(state["is_sanitized"].equals(0)):
        code.ret(0)
    now, since = clocks.tick(state), state["barrier_time"]
    with code.when(state["barrier_fact_time"].differs(since)):
        state["barrier_fact"] = add_node(code, launch, 0, 0, _BLOCK, since)
        state["barrier_fact_time"] = since
    known = code.cell(U64, state["barrier_fact"])

    def add(about: Value, until: Value, beyond: Value) -> None:
        with code.when(until > beyond):
            known.set(add_node(code, launch, known.get(), 0, about, until))

    with code.when(state["partial_sync_time"] > since):
        warp, writes = thread / WARP_SIZE, thread.like(0)
        of_warp = clocks.own_warp(state, warp, writes).get().at_least(since)
        add(warp + _WARPS, of_warp, since)
        with code.count(0, WARP_SIZE) as other:
            add(other + _WARPS, clocks.other_warp(state, warp, other).get(), since)
            of_lane = clocks.lane_clock(state, thread, writes, other).get()
            add(warp * WARP_SIZE + other + _THREADS, of_lane, of_warp)
    acquired = knowledge_of(state, thread)["acquired"]
    return add_node(code, launch, known.get(), acquired, thread + _THREADS, now)


@routine(U64, POINTER, U64, U64, inline=False)
def acquire(code: Builder, launch: Value, thread: Value, node: Value) -> int:
    state = Struct(SanitizerState, launch)
    with code.when(node.differs(0)):
        own = knowledge_of(state, thread)
        join_into(state, Cell(own.field("acquired"), U64), node)
        for scope in MemoryScope:
            join_into(state, by_scope(own, "observed", scope), node)
        note_change(state, thread)
    return 0


@routine(U64, POINTER, U64, U64, inline=False)
def pass_fence(code: Builder, launch: Value, thread: Value, scope: Value) -> int:
    """It acquires what earlier reads observed, and gives later writes something to release."""
    state = Struct(SanitizerState, launch)
    own = knowledge_of(state, thread)
    join_into(state, Cell(own.field("acquired"), U64), own.item("observed", scope).get())
    with code.count(0, scope) as narrower:
        own.item("observed", narrower).set(own["acquired"])
    node = released(code, launch, thread)
    state["loops"] += _LOOPS_PER_FENCE
    with code.count(0, scope + 1) as level:
        join_into(state, own.item("fenced", level), node)
    note_change(state, thread)
    return 0


# Barriers and warp operations pass on all that their threads know.


def _merge(state: Struct, into: Value, source: Value) -> None:
    """Neighbouring words are mostly equal, and then share their result."""
    before: tuple[Value, Value, Value] | None = None
    for offset in _PASSED_ON:
        cell, node = Cell(into.offset(offset), U64), source.offset(offset).load(U64)
        old = cell.get()
        is_alike = old.equals(before[0]) & node.equals(before[1]) if before else old < 0
        if before:
            cell.set(before[2])
        with node.code.when(~is_alike):
            cell.set(joined(node.code, state.address, old, node))
        before = old, node, cell.get()


@contextmanager
def _each_thread(state: Struct, warps: Value, lanes: Value) -> Iterator[Value]:
    with warps.code.each_bit(warps) as warp, warps.code.each_bit(lanes) as lane:
        yield knowledge_of(state, warp * WARP_SIZE + lane).address


@routine(U64, POINTER, POINTER, U64, U64, inline=False)
def pool_knowledge(code: Builder, launch: Value, pool: Value, warps: Value, lanes: Value) -> int:
    state = Struct(SanitizerState, launch)
    with _each_thread(state, warps & state["knowing_warps"], lanes) as own:
        _merge(state, pool, own)
    return 0


@routine(U64, POINTER, POINTER, U64, U64, inline=False)
def share_knowledge(code: Builder, launch: Value, pool: Value, warps: Value, lanes: Value) -> int:
    state = Struct(SanitizerState, launch)
    pool_knowledge(code, launch, pool, warps, lanes)
    with _each_thread(state, warps, lanes) as own:
        own.copy_from(pool, _PASSED_ON.stop)
    state["knowing_warps"] |= warps
    state["news_for_block"] |= warps
    return 0


def _empty_pool(code: Builder) -> Value:
    pool = code.array(_PASSED_ON.stop)
    pool.fill(0, code.constant(U64, _PASSED_ON.stop))
    return pool


def share_in_warp(state: Struct, warp: Value, lanes: Value, is_everyone: Value) -> None:
    code, bit = warp.code, warp.like(1) << warp
    with code.when((state["news_for_warps"] & bit).differs(0)):
        share_knowledge(code, state.address, _empty_pool(code), bit, lanes)
        state["news_for_warps"] &= ~is_everyone.select(bit, 0)


def _arrivals(state: Struct, barrier: Value) -> Value:
    return knowledge_of(state, barrier % BARRIERS + _ARRIVALS).address


def leave_at_barrier(state: Struct, barrier: Value, warp: Value) -> None:
    pool_knowledge(
        warp.code, state.address, _arrivals(state, barrier), warp.like(1) << warp, WHOLE_WARP
    )


def share_at_barrier(state: Struct, barrier: Value, warps: Value, is_everyone: Value) -> None:
    code, pool = warps.code, _arrivals(state, barrier)
    with code.when(state["news_for_block"].differs(0)):
        everyone = (warps.like(1) << (state["thread_count"] + WARP_SIZE - 1) / WARP_SIZE) - 1
        warps = is_everyone.select(everyone, warps)
        share_knowledge(code, state.address, pool, warps, WHOLE_WARP)
        pool.fill(0, warps.like(_PASSED_ON.stop))
        state["news_for_warps"] &= ~warps
        state["news_for_block"] &= ~is_everyone.select(warps, 0)


@routine(U64, POINTER)
def forget(code: Builder, launch: Value) -> int:
    """For the next block."""
    state, size = Struct(SanitizerState, launch), ctypes.sizeof(Knowledge)
    with code.when(state["knowing_warps"].differs(0)):
        with code.each_bit(state["knowing_warps"]) as warp:
            knowledge_of(state, warp * WARP_SIZE).address.fill(0, warp.like(WARP_SIZE * size))
        zero = code.constant(U64, 0)
        _arrivals(state, zero).fill(0, zero.like(BARRIERS * size))
    state["knowing_warps"] = state["news_for_warps"] = state["news_for_block"] = 0
    return 0


# The search. It goes back in time from a root, and keeps its place for the next of that root.


def _table(state: Struct, first_turn: Value) -> Callable[[ValueLike], Struct]:
    """What the search has found of one block."""
    code, turn = first_turn.code, clocks.turn_at(state, first_turn)
    with code.when(turn["known"].equals(0)):
        size = (state["thread_count"] + _THREADS) * ctypes.sizeof(KnownUntil)
        turn["known"] = allocate(code, state.address, size)
        with code.when(turn["known"].equals(0)):
            code.ret(0)
    table = Struct(KnownUntil, state.pointer("arena").offset(turn["known"]))
    return lambda about: table.neighbour(first_turn.like(about))


def _until(state: Struct, entry: Struct) -> Value:
    return entry["search"].equals(state["search"]).select(entry["until"], 0)


@routine(BOOL, POINTER, U64, U64, U64, inline=False)
def is_known(code: Builder, launch: Value, root: Value, earlier: Value, most_steps: Value) -> int:
    """Whether a node knows of an access. False if it takes too many steps to tell."""
    state, time, thread = Struct(SanitizerState, launch), earlier >> TIME_SHIFT, thread_of(earlier)
    with code.when(root.equals(0)):
        code.ret(0)
    with code.when(_node(state, root)["time"] <= time):
        code.ret(0)
    with code.when(state["search_root"].differs(root)):
        state["search"] += 1
        state["search_root"] = state["search_at"] = root
        _node(state, root)["search"] = state["search"]
    wanted = clocks.turn_of(state, earlier)["first_turn"]
    table = _table(state, wanted)

    def return_if_found() -> None:
        for about in (_BLOCK, thread / WARP_SIZE + _WARPS, thread + _THREADS):
            with code.when(time < _until(state, table(about))):
                code.ret(1)

    return_if_found()
    with code.count(0, most_steps):
        node = _node(state, state["search_at"])
        with code.when(state["search_at"].equals(0) | (node["time"] <= time)):
            code.ret(0)
        state["search_at"] = node["previous"]
        with code.when(node["search"].equals(state["search"])):
            for child in (node["left"], node["right"]):
                with code.when(child.differs(0)):
                    _node(state, child)["search"] = state["search"]
            with code.when(node["until"].differs(0)):
                entry = _table(state, node["first_turn"])(node["about"])
                entry["until"] = _until(state, entry).at_least(node["until"])
                entry["search"] = state["search"]
                with code.when(node["first_turn"].equals(wanted)):
                    return_if_found()
    return 0
