"""The CPU device's record of a PyTorch storage: its address, and which bytes are unwritten.

PyTorch writes to memory unseen. So unwritten bytes hold known contents, and before each launch
any word in which those have changed counts as written.
"""

import weakref
from typing import Any

import numpy as np

from gpuops.devices.protocol import Bytes
from gpuops.emulator.native.buffers import SPARSE_BYTES, WRITTEN, BorrowedBuffer, GlobalBuffer

# NaN in every float of 16 bits or more, and too large for an index. No fill with one number of
# under 32 bits can make it.
UNWRITTEN_PATTERN = np.frombuffer(b"\xa5\x7f\xf5\x7f" * 2, np.uint8)
_ATTRIBUTE = "_gpuops_record"

_exposed = weakref.WeakSet["StorageRecord"]()


class StorageRecord:
    """It lives as long as the storage, so the address of a freed tensor faults."""

    def __init__(self, storage: Any, buffer: GlobalBuffer, start: int = 0) -> None:
        self.buffer, self.start = buffer, start  # where the storage lies in the buffer
        self.host, self.size = storage.data_ptr(), storage.nbytes()
        self._storage = weakref.ref(storage)
        self._unwritten: Bytes | None = None  # the contents of unwritten bytes, or one word of them
        self._word = 8
        self.version: int | None = 0  # PyTorch's count of updates in place, at the last launch
        setattr(storage, _ATTRIBUTE, self)

    @property
    def has_moved(self) -> bool:
        """As after `resize_`."""
        storage = self._storage()
        return storage is None or (storage.data_ptr(), storage.nbytes()) != (self.host, self.size)

    def expose(self) -> int:
        """The device address of the first byte, which any launch may use from now on."""
        _exposed.add(self)
        return self.buffer.address + self.start

    def make_unwritten(self, holds_floats: bool) -> None:
        if 0 < self.size < SPARSE_BYTES:
            data, whole = self.buffer.bytes, self.size // 8 * 8
            data[:whole].view(np.uint64)[:] = UNWRITTEN_PATTERN.view(np.uint64)[0]
            data[whole:] = UNWRITTEN_PATTERN[: self.size - whole]
            self.buffer.forget(0, self.size)
            # Among millions of random integers, 4 bytes may well match by chance.
            self._word = 4 if holds_floats else 8
            self._unwritten = UNWRITTEN_PATTERN[: self._word]

    def keep_unwritten(self, holds_floats: bool) -> None:
        """For a buffer that knows which of its bytes are unwritten."""
        if not self.buffer.is_all_written:
            self._word = 4 if holds_floats else 8
            self._unwritten = self.buffer.read(self.start, self.start + self.size)

    def note_host_writes(self, start: int, stop: int, was_updated: bool) -> None:
        """`was_updated` in place, a word that is only partly unwritten is too short to tell by."""
        if self._unwritten is None or self.buffer.is_all_written:
            return
        word = self._word
        start, stop = start - start % word, min(stop + -stop % word, self.size)
        within = slice(self.start + start, self.start + stop)
        data, mask = self.buffer.bytes[within], self.buffer.init_mask[within]
        if mask.min(initial=WRITTEN) == WRITTEN:
            self.buffer.note_written(within.start, within.stop)
            return
        expected, whole = self._unwritten, data.size - data.size % word
        if is_copy := expected.size == self.size:
            expected = expected[start:stop]
        if whole:
            words, masks, before = (
                part[:whole].view(f"u{word}") for part in (data, mask, expected)
            )
            if was_updated or (words != before).any():
                is_written = (words ^ before) & ~masks != 0
                masks[is_written | (masks != 0) if was_updated else is_written] = ~masks.dtype.type(
                    0
                )
        tail = expected[whole:] if is_copy else expected[: data.size - whole]
        if was_updated or ((data[whole:] ^ tail) & ~mask[whole:]).any():
            mask[whole:] = WRITTEN


def record_of(storage: Any) -> StorageRecord:
    record: StorageRecord | None = getattr(storage, _ATTRIBUTE, None)
    if record is None or record.has_moved:
        if record:
            _withdraw(record)
        record = StorageRecord(storage, BorrowedBuffer(storage.data_ptr(), storage.nbytes()))
    return record


def refresh_exposed() -> None:
    """A kernel may reach these through a table of pointers."""
    for record in [*_exposed]:
        if record.has_moved:
            _withdraw(record)
        else:
            record.note_host_writes(0, record.size, was_updated=True)


def _withdraw(record: StorageRecord) -> None:
    record.buffer.confine(0, 0)
    _exposed.discard(record)
