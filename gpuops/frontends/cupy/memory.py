"""`cupy.cuda`'s memory. Nothing is pooled, so a stale pointer faults."""

import ctypes
from collections.abc import Callable

import numpy as np

from gpuops.devices.protocol import Bytes
from gpuops.emulator.native.buffers import GlobalBuffer, host_bytes
from gpuops.frontends.cupy.runtime import CUDARuntimeError, CupyDevice

_INVALID_VALUE = 1
HostAddress = int | ctypes.c_void_p


class Allocation:
    """CuPy's `Memory`."""

    device_id, device = 0, CupyDevice()

    def __init__(self, buffer: GlobalBuffer, owner: object = None) -> None:
        self.buffer, self._owner = buffer, owner
        self.size = buffer.bytes.size
        self.ptr = buffer.address if self.size else 0
        self.host: int = buffer.bytes.__array_interface__["data"][0]


class MemoryPointer:
    device_id, device = 0, CupyDevice()

    def __init__(self, mem: Allocation, offset: int) -> None:
        self.mem, self.offset = mem, int(offset)

    @property
    def ptr(self) -> int:
        return self.mem.ptr + self.offset

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> "MemoryPointer":
        return MemoryPointer(self.mem, self.offset + offset)

    __radd__ = __add__

    def __sub__(self, offset: int) -> "MemoryPointer":
        return self + -offset

    def memset(self, value: int, size: int, stream: object = None) -> None:
        self._write(np.full(size, value & 0xFF, np.uint8))

    def copy_from_device(self, src: "MemoryPointer", size: int, stream: object = None) -> None:
        self._write(src._bytes(size))

    def copy_from_host(self, mem: HostAddress, size: int, stream: object = None) -> None:
        self._write(_at(mem, size))

    def copy_from(
        self, mem: "MemoryPointer | HostAddress", size: int, stream: object = None
    ) -> None:
        self._write(mem._bytes(size) if isinstance(mem, MemoryPointer) else _at(mem, size))

    def copy_to_host(self, mem: HostAddress, size: int, stream: object = None) -> None:
        _at(mem, size)[:] = self._bytes(size)

    memset_async, copy_from_async, copy_to_host_async = memset, copy_from, copy_to_host
    copy_from_device_async, copy_from_host_async = copy_from_device, copy_from_host

    def _bytes(self, size: int) -> Bytes:
        if not 0 <= self.offset <= self.offset + size <= self.mem.size:
            raise CUDARuntimeError(
                _INVALID_VALUE,
                f"cudaErrorInvalidValue: {size:,} bytes from offset {self.offset:,} are not "
                f"within an allocation of {self.mem.size:,}",
            )
        return self.mem.buffer.bytes[self.offset : self.offset + size]

    def _write(self, data: Bytes) -> None:
        self._bytes(data.size)
        self.mem.buffer.write(self.offset, data)


def _at(address: HostAddress, size: int) -> Bytes:
    return host_bytes(ctypes.cast(address, ctypes.c_void_p).value or 0, size)


def alloc(size: int) -> MemoryPointer:
    """Its bytes are zeros, and count as unwritten."""
    return MemoryPointer(Allocation(GlobalBuffer(int(size))), 0)


class MemoryPool:
    """It is always empty."""

    def __init__(self, allocator: Callable[[int], MemoryPointer] | None = None) -> None:
        self.malloc = alloc

    def _nothing(self, *arguments: object, **keywords: object) -> None:
        pass

    def _zero(self) -> int:
        return 0

    free_all_blocks = set_limit = _nothing
    used_bytes = total_bytes = free_bytes = n_free_blocks = get_limit = _zero
