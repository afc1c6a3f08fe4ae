"""The stand-in's memory. As in CuPy's pool, a block is padded, and starts dirty."""

import math

import cupy
import numpy as np
from cupy.cuda.memory import MemoryPointer, OutOfMemoryError, UnownedMemory

from tests.cuda_stand_in import emulation
from tests.cuda_stand_in.context import CONTEXT, current_stream

_MAX_BYTES = 1 << 30  # of one block, so that check leaves out its huge sizes
_PADDED_TO = 512
_DIRT = np.random.default_rng(0).integers(1, 256, 4099, np.uint8)


class Block(UnownedMemory):
    def __init__(self, size):
        self.buffer = emulation.allocate(size)
        self.buffer.write(0, np.resize(_DIRT, size))
        super().__init__(self.buffer.address, size, None, 0)

    def __del__(self, context=CONTEXT):
        if context.pending:  # a pool would not reuse it ahead of its stream
            context.freed.append(self.buffer)


class VariableMemory(UnownedMemory):
    def __init__(self, buffer):
        self.buffer = buffer
        super().__init__(buffer.address, buffer.bytes.size, None, 0)


class Pointer(MemoryPointer):
    def memset_async(self, value, size):
        _write(self, np.full(size, value, np.uint8))

    def copy_from_device_async(self, source, size):
        (buffer, start), (origin, first) = _locate(self), _locate(source)
        current_stream().submit(lambda: buffer.write(start, origin.read(first, first + size)))


def allocate(size):
    if size > _MAX_BYTES:
        raise OutOfMemoryError(size, 0, _MAX_BYTES)
    if not size:
        return Pointer(UnownedMemory(0, 0, None, 0), 0)
    return Pointer(Block(math.ceil(size / _PADDED_TO) * _PADDED_TO), 0)


def set_array(array, host):
    """It does not wait, so the host's array must last until the stream is synchronised."""
    if not isinstance(host, np.ndarray) or host.dtype != array.dtype:
        raise TypeError(f"set takes a NumPy array of {array.dtype}")
    if host.shape != array.shape:
        raise ValueError(f"set takes the shape {array.shape}, not {host.shape}")
    _require_dense(array)
    if array.size:
        _write(array.data, np.ascontiguousarray(host).reshape(-1).view(np.uint8))


def get_array(array):
    _require_dense(array)
    if not array.size:
        return np.empty(array.shape, array.dtype)
    current_stream().synchronize()
    buffer, start = _locate(array.data)
    return buffer.read(start, start + array.nbytes).view(array.dtype).reshape(array.shape)


def asarray(values, dtype=None):
    host = np.array(values, dtype, order="C")
    array = cupy.ndarray(host.shape, host.dtype)
    array.set(host)
    return array


def _require_dense(array):
    if not array.flags.c_contiguous:
        raise RuntimeError("a strided copy takes a kernel of CuPy's, which the stand-in cannot run")


def _locate(pointer):
    return pointer.mem.buffer, pointer.ptr - pointer.mem.ptr


def _write(pointer, data):
    buffer, start = _locate(pointer)
    current_stream().submit(lambda: buffer.write(start, data))
