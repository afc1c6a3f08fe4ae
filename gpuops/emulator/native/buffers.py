"""Global memory: host arrays, each with a slot in the table that access checks read."""

import contextlib
import ctypes
import itertools
import mmap
import sys
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.native.abi import (
    BUFFER_SHIFT,
    BUFFER_SLOTS,
    PAGE_BYTES,
    WIDEST_ACCESS,
    Region,
    Rights,
    slot_address,
)
from gpuops.errors import DeviceError, OutOfMemory

_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_MAX_BYTES = 1 << BUFFER_SHIFT - 1
_SPARSE_BYTES = 1 << 30  # from here on a buffer may outgrow the host, and counts as all written
_QUARANTINE = 4096  # slots rest this long before reuse, so that a stale pointer faults
_WRITTEN = 0xFF
_NO_BYTES = ctypes.c_char * 0


def reserve(size: int, huge_pages: bool = False) -> mmap.mmap:
    """Zeros that cost memory only where they are touched."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _NO_RESERVE)
    with contextlib.suppress(AttributeError, OSError):  # not every system has huge pages
        memory.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
    return memory


def address_of(memory: NDArray[np.generic]) -> int:
    """Of a dense, writable array. It takes a quarter of the time of `memory.ctypes.data`."""
    return ctypes.addressof(_NO_BYTES.from_buffer(memory.data))


# It never moves under a running kernel.
TABLE = (Region * BUFFER_SLOTS).from_buffer(reserve(ctypes.sizeof(Region) * BUFFER_SLOTS))
LABELS: dict[int, str] = {}  # by slot

_fresh_slots = itertools.count(1)
_freed_slots: deque[int] = deque()


class GlobalBuffer:
    """One allocation holds its bytes, their init mask, and its shadow page directory."""

    def __init__(self, size: int, rights: Rights = Rights.GLOBAL | Rights.WRITE) -> None:
        pages = (size + WIDEST_ACCESS) // PAGE_BYTES + 1
        padded = pages * PAGE_BYTES
        memory = _zeros(size, 2 * padded + 8 * pages)
        self.bytes, self._init_mask = memory[:size], memory[padded : padded + size]
        reuses = len(_freed_slots) > _QUARANTINE
        self._slot = _freed_slots.popleft() if reuses else next(_fresh_slots)
        if self._slot >= BUFFER_SLOTS:
            raise DeviceError(f"the CPU device holds at most {BUFFER_SLOTS - 1:,} buffers at once")
        self.address = slot_address(self._slot, BUFFER_SHIFT)
        host = address_of(memory)
        TABLE[self._slot] = Region(
            *(self.address, size, rights, host, 0),
            *(self.address, padded, host + 2 * padded, size >= _SPARSE_BYTES),
        )
        self._region = TABLE[self._slot]
        weakref.finalize(self, _free, self._slot).atexit = False

    def confine(self, start: int, stop: int) -> None:
        """Lets kernels touch only these bytes."""
        self._require_within(start, stop)
        region = self._region
        region.host += self.address + start - region.address
        region.address, region.size = self.address + start, stop - start

    def label(self, name: str) -> None:
        LABELS[self._slot] = name

    def note_written(self, start: int, stop: int) -> None:
        if stop - start == self.bytes.size:
            self._region.all_written = True
        elif not self._region.all_written:
            self._init_mask[start:stop] = _WRITTEN

    def forget(self, start: int, stop: int) -> None:
        """Makes these bytes count as never written."""
        self._require_within(start, stop)
        if self.bytes.size >= _SPARSE_BYTES:
            return
        if self._region.all_written:
            self._init_mask[:start] = self._init_mask[stop:] = _WRITTEN
            self._region.all_written = False
        self._init_mask[start:stop] = 0

    def _require_within(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.bytes.size:
            raise ValueError(f"bytes {start} to {stop} are not within {self.bytes.size}")


def _zeros(size: int, with_shadow: int) -> NDArray[np.uint8]:
    with contextlib.suppress(MemoryError, OSError):
        if size < _SPARSE_BYTES:
            return np.zeros(with_shadow, np.uint8)
        if size <= _MAX_BYTES:
            return np.frombuffer(reserve(with_shadow), np.uint8)
    raise OutOfMemory(f"out of memory: the CPU device cannot allocate {size:,} bytes")


def _free(slot: int) -> None:
    TABLE[slot] = Region()
    LABELS.pop(slot, None)
    _freed_slots.append(slot)
