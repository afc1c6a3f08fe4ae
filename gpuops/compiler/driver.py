"""Asks the NVIDIA driver directly, so that a GPU is noticed even where CuPy is missing."""

import ctypes
from dataclasses import dataclass
from functools import cache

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
