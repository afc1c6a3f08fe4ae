"""The arena that holds shadow memory. Launches run one at a time, so they all share it."""

import contextlib
import ctypes
import mmap
import os
import resource
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.native.buffers import address_of, reserve
from gpuops.emulator.native.linking import native
from gpuops.emulator.sanitizer import causality, pages
from gpuops.emulator.sanitizer.state import (
    Backup,
    Knowledge,
    Page,
    SanitizerState,
    Turn,
    VectorClocks,
)
from gpuops.emulator.sanitizer.undefined_values import WarTable
from gpuops.errors import OutOfMemory

_SAMPLE_BYTES = 400 << 20
_WARM_BYTES = 64 << 20  # stay mapped at each end of the arena, to spare the next launch the faults
_HUGE_PAGE_BYTES = 2 << 20
_NO_BLOCK = (1 << 64) - 1
_BACKUP = np.dtype(Backup)

WrittenPages = NDArray[np.void]  # the pages of global memory that a launch wrote to


class Shadow:
    def __init__(self) -> None:
        self._map = _reserve_arena()
        self._size = len(self._map)
        self._arena = np.frombuffer(self._map, np.uint8)
        self._clocks = VectorClocks()
        self._knowledge = (Knowledge * causality.KNOWLEDGE_ENTRIES)()
        self._has_synchronised = False  # if not, the last launch left the clocks at zero
        self._turns, self._turn_bytes = np.empty(0, np.uint8), 0
        self._war_table = WarTable()
        self._war_blocks = _NO_BLOCK, 0

    def reset(self) -> None:
        """Forgets what the last launch learnt for its replays."""
        if self._war_blocks[1]:
            ctypes.memset(self._war_table, 0, ctypes.sizeof(self._war_table))
        self._war_blocks = _NO_BLOCK, 0

    @contextlib.contextmanager
    def attached_to(self, state: SanitizerState, block_count: int) -> Iterator[None]:
        state.arena, state.bottom = address_of(self._arena), ctypes.sizeof(Page)
        state.top = self._size
        state.max_cost = self._size - state.bottom
        if state.is_sampled:
            state.max_cost = min(state.max_cost, _SAMPLE_BYTES - state.bottom)
        self._turn_bytes = min(block_count * ctypes.sizeof(Turn), state.max_cost)
        self._turns = np.empty(self._turn_bytes, np.uint8)
        state.turns = address_of(self._turns)
        state.clocks, state.knowledge = map(ctypes.addressof, (self._clocks, self._knowledge))
        if self._has_synchronised:
            ctypes.memset(state.clocks, 0, ctypes.sizeof(self._clocks))
        self._has_synchronised = True
        state.war_table = ctypes.addressof(self._war_table)
        state.war_from, state.war_to = self._war_blocks
        try:
            yield
        finally:
            native(pages.drop_pages)(ctypes.addressof(state))
            if state.last_node:
                ctypes.memset(self._knowledge, 0, ctypes.sizeof(self._knowledge))
            self._war_blocks = state.war_from, state.war_to
            self._has_synchronised = state.time > state.turn_count  # each takes one tick

    def make_room_for_a_turn(self, state: SanitizerState) -> None:
        """Beyond the first of each block."""
        self._turn_bytes += ctypes.sizeof(Turn)
        if self._turn_bytes > self._turns.size:
            self._turns = np.concatenate([self._turns, np.empty(self._turn_bytes, np.uint8)])
            state.turns = address_of(self._turns)

    def undo(self, state: SanitizerState) -> WrittenPages:
        """Puts global memory back as it was before the run, and returns what the run made of it."""
        backups = self._arena[state.top :].view(_BACKUP)
        self.redo(backups)
        results: WrittenPages = backups[np.argsort(backups["host"])]
        return results

    def redo(self, results: WrittenPages) -> None:
        native(pages.swap_backups)(results.ctypes.data, results.size)

    def trim(self, state: SanitizerState) -> None:
        if max(state.bottom, self._size - state.top) > _WARM_BYTES:
            self._map.madvise(mmap.MADV_DONTNEED, _WARM_BYTES, self._size - 2 * _WARM_BYTES)


def _reserve_arena() -> mmap.mmap:
    """Half the host's memory, or less where address space is capped, as by `ulimit -v`."""
    size = max(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2, _SAMPLE_BYTES)
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        size = min(size, cap // 4)
    while size > 2 * _WARM_BYTES + _HUGE_PAGE_BYTES:
        with contextlib.suppress(OSError):
            return reserve(size - size % _HUGE_PAGE_BYTES, huge_pages=True)
        size //= 2
    raise OutOfMemory("out of memory: the sanitizer has no room; GPUOPS_SANITIZER=0 turns it off")


@cache
def shadow() -> Shadow:
    return Shadow()
