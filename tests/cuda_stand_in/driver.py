"""Answers the calls that gpuops makes to the driver itself. STAND_IN_STATUS makes cuInit fail."""

import ctypes
import functools
import os

_MAP_TYPES = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16"]  # as in cuda.h


class Driver:
    def __init__(self, uuids):
        self._uuids = uuids

    @functools.cached_property
    def visible(self):
        """Like CUDA, it reads the variable once, and stops at an entry that is no GPU."""
        found = []
        for entry in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(self._uuids)).split(","):
            matches = [uuid for i, uuid in enumerate(self._uuids) if entry in (str(i), uuid)]
            if not matches:
                break
            found += matches
        return found

    def cuDriverGetVersion(self, version):
        version._obj.value = 13000
        return 0

    def cuInit(self, flags):
        return int(os.environ.get("STAND_IN_STATUS", 0 if self.visible else 100))

    def cuDeviceGetCount(self, count):
        count._obj.value = len(self.visible)
        return 0

    def cuTensorMapEncodeTiled(self, result, type, rank, address, *layout):
        from gpuops.emulator.async_units.tensor_maps import ElementType, TiledLayout

        extents, strides, box, steps, interleave, swizzle, _, fill = layout
        start = ctypes.cast(result, ctypes.c_void_p).value
        if start % 64 or interleave:
            return 1
        axes = tuple(extents[:rank]), tuple(strides[: rank - 1]), tuple(box), tuple(steps)
        encoded = TiledLayout(ElementType[_MAP_TYPES[type]], *axes, swizzle, fill)
        ctypes.memmove(start, encoded.encode(address.value), 128)
        return 0


def install(uuids):
    driver = Driver(uuids)

    class Library(ctypes.CDLL):
        def __new__(cls, name, *arguments, **keywords):
            return driver if name == "libcuda.so.1" else super().__new__(cls)

    ctypes.CDLL = Library
    return driver
