"""Synchronises-with: a strong write leaves a release at its address, for strong reads there."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.emulator.native.abi import PAGE_BYTES, VARIABLES_END, Region, Struct
from gpuops.emulator.native.ir import BOOL, POINTER, U64, Builder, Cell, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.native.sites import (
    SIZE_SHIFT,
    UPDATES,
    MemoryScope,
    Semantics,
    has,
    scope_of,
    thread_of,
)
from gpuops.emulator.sanitizer import causality
from gpuops.emulator.sanitizer.causality import by_scope, join_into, knowledge_of
from gpuops.emulator.sanitizer.pages import allocate, directory_entry
from gpuops.emulator.sanitizer.state import SEEN_FLAGS, Flag, Page, SanitizerState

_WORD = 4


@routine(POINTER, POINTER, POINTER, U64, BOOL, inline=False)
def find_flag(code: Builder, launch: Value, region: Value, address: Value, creates: Value) -> Value:
    """Of a word that has shadow cells, or null."""
    state = Struct(SanitizerState, launch)
    arena = state.pointer("arena")

    def follow(link: Cell, size: int) -> Value:
        with code.when(link.get().equals(0) & creates):
            link.set(allocate(code, launch, size))
        with code.when(link.get().equals(0)):
            code.ret(0)
        return arena.offset(link.get())

    page = Struct(Page, arena.offset(directory_entry(Struct(Region, region), address).load(U64)))
    links = follow(Cell(page.field("flags"), U64), PAGE_BYTES // _WORD * 8)
    link = Cell(links.offset(address % PAGE_BYTES / _WORD * 8), U64)
    flag = Struct(Flag, follow(link, ctypes.sizeof(Flag)))
    with code.when((address < VARIABLES_END) & (flag["time"] < state["cluster_start"])):
        flag.address.fill(0, address.like(ctypes.sizeof(Flag)))  # it was an earlier block's
    flag["time"] = state["time"]
    return flag.address


@contextmanager
def _each_flag(
    launch: Value, region: Value, address: Value, desc: Value, creates: Value
) -> Iterator[Struct]:
    code = launch.code
    with code.count(address, address + (desc >> SIZE_SHIFT), _WORD) as word:
        pointer = find_flag(code, launch, region, word, creates)
        with code.when(pointer.differs(0)):
            yield Struct(Flag, pointer)


def _release_within(state: Struct, flag: Struct, scope: MemoryScope) -> Value:
    """What a thread of the running block can take from the flag at that scope."""
    node = by_scope(flag, "released", scope).get()
    if scope == MemoryScope.DEVICE:
        return node
    owner = f"{scope.name.lower()}_start"
    return flag[owner].equals(state[owner]).select(node, 0)


@routine(U64, POINTER, POINTER, U64, U64, U64, inline=False)
def observe(code: Builder, launch: Value, region: Value, *access: Value) -> int:
    """An update whose result is unused shows nothing, unless the word has been polled."""
    state, (address, stamp, desc) = Struct(SanitizerState, launch), access
    thread, observes = thread_of(stamp), has(desc, Semantics.OBSERVES)
    own, acquires = knowledge_of(state, thread), has(desc, Semantics.ACQUIRES)
    with (
        code.when(observes | acquires),
        _each_flag(launch, region, address, desc, observes) as flag,
        code.when(observes | flag["observer"].differs(0)),
    ):
        flag["observer"] = stamp
        nodes = [
            (scope_of(stamp) >= scope).select(_release_within(state, flag, scope), 0)
            for scope in MemoryScope
        ]
        # A spin loop must not grow the graph while the flag stays as it is.
        news = (nodes[0] + nodes[1] + nodes[2]) << acquires.to(U64)
        seen = own.item("seen", address / _WORD % SEEN_FLAGS)
        with code.when(news.differs(0) & news.differs(seen.get())):
            seen.set(news)
            total = code.cell(U64, 0)
            for scope, node in zip(MemoryScope, nodes, strict=True):
                join_into(state, total, node)
                with code.when(~acquires):
                    join_into(state, by_scope(own, "observed", scope), total.get())
            causality.acquire(code, launch, thread, acquires.select(total.get(), 0))
            causality.note_change(state, thread)
    return 0


@routine(U64, POINTER, POINTER, U64, U64, U64, inline=False)
def publish(code: Builder, launch: Value, region: Value, *access: Value) -> int:
    """An update keeps the releases that came before it, and a store of the whole word ends them."""
    state, (address, stamp, desc) = Struct(SanitizerState, launch), access
    own, release = knowledge_of(state, thread_of(stamp)), code.cell(U64, 0)
    with code.when(has(desc, Semantics.RELEASES)):
        release.set(causality.released(code, launch, thread_of(stamp)))
    has_news = (release.get() | by_scope(own, "fenced", MemoryScope.BLOCK).get()).differs(0)
    keeps = has(desc, UPDATES) | ((desc >> SIZE_SHIFT) < _WORD)
    with _each_flag(launch, region, address, desc, has_news) as flag:
        for scope in MemoryScope:
            kept = code.cell(U64, keeps.select(_release_within(state, flag, scope), 0))
            with code.when(scope_of(stamp) >= scope):
                join_into(state, kept, by_scope(own, "fenced", scope).get())
                join_into(state, kept, release.get())
            by_scope(flag, "released", scope).set(kept.get())
        flag["block_start"], flag["cluster_start"] = state["block_start"], state["cluster_start"]
    return 0
