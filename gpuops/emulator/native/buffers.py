"""Global memory: host arrays, each with a slot in the table that access checks read."""

import contextlib
import ctypes
import itertools
import mmap
import sys
import weakref
from collections import deque
from types import SimpleNamespace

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
SPARSE_BYTES = 1 << 30  # from here on a buffer may outgrow the host, and counts as all written
_QUARANTINE = 4096  # slots rest this long before reuse, so that a stale pointer faults
WRITTEN = 0xFF  # in an init mask
READ_WRITE = Rights.GLOBAL | Rights.WRITE
_EMPTY = np.empty(0, np.uint8)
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

    def __init__(self, size: int, rights: Rights = READ_WRITE) -> None:
        pages = (size + WIDEST_ACCESS) // PAGE_BYTES + 1
        padded = pages * PAGE_BYTES
        memory = _zeros(size, 2 * padded + 8 * pages)
        self.bytes, self.init_mask = memory[:size], memory[padded : padded + size]
        host = address_of(memory)
        self._enter(host, 0, rights, padded, host + 2 * padded, size >= SPARSE_BYTES)

    def _enter(
        self, host: int, lead: int, rights: Rights, init_mask: int, pages: int, all_written: bool
    ) -> None:
        """Takes a slot. The first byte lies `lead` bytes into its page."""
        self._slot, size = _take_slot(self), self.bytes.size
        origin = slot_address(self._slot, BUFFER_SHIFT)
        self.address = origin + lead
        TABLE[self._slot] = Region(
            *(self.address, size, rights, host, 0),
            *(origin, init_mask, pages, all_written, host, host + size),
        )
        self._region = TABLE[self._slot]
        self._windows: dict[int, Region] = {}  # by slot

    @property
    def is_all_written(self) -> bool:
        return bool(self._region.all_written)

    def write(self, start: int, data: NDArray[np.uint8]) -> None:
        self.bytes[start : start + data.size] = data
        self.note_written(start, start + data.size)

    def read(self, start: int, stop: int) -> NDArray[np.uint8]:
        return self.bytes[start:stop].copy()

    def confine(self, start: int, stop: int) -> None:
        """Lets kernels touch only these bytes."""
        self._require_within(start, stop)
        _confine(self._region, self.address + start, stop - start)

    def label(self, name: str) -> None:
        LABELS[self._slot] = name

    def note_written(self, start: int, stop: int) -> None:
        if stop - start == self.bytes.size:
            self._set_all_written(True)
        elif not self._region.all_written:
            self.init_mask[start:stop] = WRITTEN

    def forget(self, start: int, stop: int) -> None:
        """Makes these bytes count as never written."""
        self._require_within(start, stop)
        if self.bytes.size >= SPARSE_BYTES:
            return
        if self._region.all_written:
            self.init_mask[:start] = self.init_mask[stop:] = WRITTEN
        self._set_all_written(False)
        self.init_mask[start:stop] = 0

    def window(self, start: int, stop: int, is_writable: bool) -> "GlobalBuffer | BufferWindow":
        """Addresses through which a kernel can reach only these bytes."""
        self._require_within(start, stop)
        is_whole = (self.address + start, stop - start) == (self._region.address, self._region.size)
        return self if is_whole and is_writable else BufferWindow(self, start, stop, is_writable)

    def _set_all_written(self, is_so: bool) -> None:
        for region in (self._region, *self._windows.values()):
            region.all_written = is_so

    def _require_within(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self.bytes.size:
            raise ValueError(f"bytes {start} to {stop} are not within {self.bytes.size}")


class BorrowedBuffer(GlobalBuffer):
    """Someone else's memory, which the caller keeps alive."""

    def __init__(self, host: int, size: int, allocated_at: int | None = None) -> None:
        lead = misalignment(host, allocated_at or host) % PAGE_BYTES
        self.bytes = host_bytes(host, size)
        self._directory = _zeros(size, 8 * ((lead + size) // PAGE_BYTES + 1))
        # It stays untouched, and so costs nothing, until some bytes are forgotten.
        mask = np.empty(size + WIDEST_ACCESS if size < SPARSE_BYTES else 0, np.uint8)
        self.init_mask, distance = mask[:size], (address_of(mask) - host) % (1 << 64)
        self._enter(host, lead, READ_WRITE, distance, address_of(self._directory), True)


class ArrayBuffer(GlobalBuffer):
    """An array's own bytes, all written, at an address like a new allocation's."""

    def __init__(self, data: NDArray[np.uint8], is_writable: bool) -> None:
        self.bytes, self.init_mask = data, _EMPTY
        self._directory = np.zeros(data.size // PAGE_BYTES + 1, np.uint64)
        rights = READ_WRITE if is_writable else Rights.GLOBAL
        self._enter(data.ctypes.data, 0, rights, 0, address_of(self._directory), True)


class BufferWindow:
    """A buffer under another address, with bounds of its own. The two have one shadow."""

    def __init__(self, buffer: GlobalBuffer, start: int, stop: int, is_writable: bool) -> None:
        slot = _take_slot(self, buffer._windows)
        TABLE[slot] = buffer._region
        region = buffer._windows[slot] = TABLE[slot]
        _confine(region, buffer.address + start, stop - start)
        shift = slot - buffer._slot << BUFFER_SHIFT
        region.address += shift
        region.origin += shift
        region.alias_shift = -shift
        if not is_writable:
            region.rights = Rights.GLOBAL | Rights.ALIASED
        if label := LABELS.get(buffer._slot):
            LABELS[slot] = label
        self.address, self._buffer = buffer.address + shift, buffer


def misalignment(host: int, allocated_at: int) -> int:
    """From a fully aligned address. malloc's 16 bytes stand for the 256 of a GPU's allocation."""
    return host - allocated_at + allocated_at % WIDEST_ACCESS


def is_alias(slot: int, address: int) -> bool:
    """Whether a slot reaches the byte that has this address in another."""
    if (
        not 0
        < min(slot, address >> BUFFER_SHIFT)
        <= max(slot, address >> BUFFER_SHIFT)
        < BUFFER_SLOTS
    ):
        return False
    region, other = TABLE[slot], TABLE[address >> BUFFER_SHIFT]
    return bool(0 <= other.host + address - other.address - region.host < region.size)


def host_bytes(host: int, size: int) -> NDArray[np.uint8]:
    """The memory at a host address, which this does not keep alive."""
    interface = {"data": (host, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface)) if size else _EMPTY


def _confine(region: Region, address: int, size: int) -> None:
    region.host += address - region.address
    region.address, region.size = address, size


def _take_slot(holder: object, listed_in: dict[int, Region] | None = None) -> int:
    slot = _freed_slots.popleft() if len(_freed_slots) > _QUARANTINE else next(_fresh_slots)
    if slot >= BUFFER_SLOTS:
        raise DeviceError(f"the CPU device holds at most {BUFFER_SLOTS - 1:,} buffers at once")
    weakref.finalize(holder, _free, slot, listed_in).atexit = False
    return slot


def _zeros(size: int, with_shadow: int) -> NDArray[np.uint8]:
    with contextlib.suppress(MemoryError, OSError):
        if size < SPARSE_BYTES:
            return np.zeros(with_shadow, np.uint8)
        if size <= _MAX_BYTES:
            return np.frombuffer(reserve(with_shadow), np.uint8)
    raise OutOfMemory(f"out of memory: the CPU device cannot allocate {size:,} bytes")


def _free(slot: int, listed_in: dict[int, Region] | None) -> None:
    if listed_in:
        del listed_in[slot]
    TABLE[slot] = Region()
    LABELS.pop(slot, None)
    _freed_slots.append(slot)
