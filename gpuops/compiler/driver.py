"""Asks the NVIDIA driver directly, for a GPU even where CuPy is missing, and for a tensor map."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from gpuops.errors import DeviceError

_MAP_BYTES = 128
_STUB_LIBRARY = 34
_NO_DEVICE = 100


@dataclass(frozen=True)
class Driver:
    version: tuple[int, int]  # the newest CUDA release that it runs
    devices: int
    status: int = 0  # the CUresult that kept it from starting, if any


@cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def driver_version() -> tuple[int, int] | None:
    """The driver's CUDA version. This does not start CUDA, so the process can still fork."""
    library, version = _library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        return None
    return version.value // 1000, version.value % 1000 // 10


@cache
def probe_driver() -> Driver | None:
    """Starts the driver and counts its devices. None means that there is no driver."""
    library, version, count = _library(), driver_version(), ctypes.c_int()
    if library is None or version is None:
        return None
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if status == _STUB_LIBRARY:
        return None
    return Driver(version, count.value, 0 if status == _NO_DEVICE else status)


def encode_tiled(
    data_type: int,
    address: int,
    extents: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    element_strides: Sequence[int],
    swizzle: int,
    fill: int,
) -> bytes:
    """`cuTensorMapEncodeTiled`, with no interleave or L2 promotion. A context must be current."""
    library, rank = _library(), len(extents)
    if library is None:
        raise DeviceError("a GPU's tensor map needs the NVIDIA driver, libcuda.so.1")
    memory = ctypes.create_string_buffer(2 * _MAP_BYTES)
    start = -ctypes.addressof(memory) % _MAP_BYTES
    wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
    if status := library.cuTensorMapEncodeTiled(
        *(ctypes.byref(memory, start), data_type, rank, ctypes.c_void_p(address)),
        *(wide(*extents), wide(*strides), narrow(*box), narrow(*element_strides)),
        *(0, swizzle, 0, fill),
    ):
        raise DeviceError(f"cuTensorMapEncodeTiled failed with CUresult {status}")
    return memory.raw[start : start + _MAP_BYTES]
