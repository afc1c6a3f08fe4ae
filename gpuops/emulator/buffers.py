"""Global memory: host arrays, each with a slot in the table that access checks read."""

import ctypes
import itertools
import mmap
import weakref
from collections import deque

import numpy as np

from gpuops.emulator.records import BUFFER_SHIFT, BUFFER_SLOTS, Region, Rights, slot_address
from gpuops.errors import DeviceError

# Mapped lazily, so only the slots in use cost memory. It never moves under a running kernel.
TABLE = (Region * BUFFER_SLOTS).from_buffer(
    mmap.mmap(-1, ctypes.sizeof(Region) * BUFFER_SLOTS, mmap.MAP_PRIVATE)
)
_MAX_BYTES = 1 << BUFFER_SHIFT - 1
_QUARANTINE = 4096  # slots rest this long before reuse, so that a stale pointer faults

_fresh_slots = itertools.count(1)
_freed_slots: deque[int] = deque()


class Buffer:
    def __init__(self, size: int, rights: Rights = Rights.GLOBAL | Rights.WRITE) -> None:
        try:
            if size > _MAX_BYTES:
                raise MemoryError
            self.bytes = np.zeros(size, np.uint8)
        except MemoryError:
            raise DeviceError(
                f"out of memory: the CPU device cannot allocate {size:,} bytes"
            ) from None
        self._slot = (
            _freed_slots.popleft() if len(_freed_slots) > _QUARANTINE else next(_fresh_slots)
        )
        if self._slot >= BUFFER_SLOTS:
            raise DeviceError(f"the CPU device holds at most {BUFFER_SLOTS - 1:,} buffers at once")
        self.address = slot_address(self._slot, BUFFER_SHIFT)
        self._rights = rights
        self.confine(0, size)
        weakref.finalize(self, _free, self._slot).atexit = False

    def confine(self, start: int, stop: int) -> None:
        """Lets kernels touch only these bytes."""
        if not 0 <= start <= stop <= self.bytes.size:
            raise ValueError(f"bytes {start} to {stop} are not within {self.bytes.size}")
        host = self.bytes.ctypes.data + start
        TABLE[self._slot] = Region(self.address + start, stop - start, self._rights, host)


def _free(slot: int) -> None:
    TABLE[slot] = Region()
    _freed_slots.append(slot)
