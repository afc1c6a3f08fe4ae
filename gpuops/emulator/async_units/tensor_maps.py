"""The CPU device's `CUtensorMap`. Its 128 bytes are opaque, so only the fields match a GPU's."""

import ctypes
from enum import IntEnum
from typing import NamedTuple

from gpuops.emulator.native.async_abi import MAX_RANK

MAP_BYTES, MAP_ALIGNMENT = 128, 64
MAX_BOX, MAX_ELEMENT_STRIDE = 256, 8
CHUNK_BYTES = 16  # the unit of a bulk copy, and of a swizzle
SWIZZLE_SPANS = (0, 32, 64, 128)  # in bytes, by mode


class ElementType(IntEnum):
    """As `tensormap.replace` numbers them. The driver's order differs."""

    u8 = 0
    u16 = 1
    u32 = 2
    s32 = 3
    u64 = 4
    s64 = 5
    f16 = 6
    f32 = 7
    f32_ftz = 8
    f64 = 9
    bf16 = 10
    tf32 = 11
    tf32_ftz = 12

    @property
    def size(self) -> int:
        return int("".join(filter(str.isdigit, self.name))) // 8


class MapFields(ctypes.Structure):
    """Under PTX's names, with the innermost dimension first."""

    _fields_ = (
        ("global_address", ctypes.c_uint64),
        ("global_stride", ctypes.c_uint64 * (MAX_RANK - 1)),  # in bytes, from the second on
        ("global_dim", ctypes.c_uint32 * MAX_RANK),  # 0 is 2^32
        ("box_dim", ctypes.c_uint32 * MAX_RANK),
        ("element_stride", ctypes.c_uint32 * MAX_RANK),
        ("rank", ctypes.c_uint32),  # less one
        ("elemtype", ctypes.c_uint32),
        ("interleave_layout", ctypes.c_uint32),
        ("swizzle_mode", ctypes.c_uint32),
        ("fill_mode", ctypes.c_uint32),
        ("unused", ctypes.c_uint64),
    )


class TiledLayout(NamedTuple):
    """All of a tensor map but its address, with the innermost dimension first."""

    type: ElementType
    extents: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, from the second dimension on
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    swizzle_mode: int
    fills_with_nan: bool

    def encode(self, address: int) -> bytes:
        dimensions = self.strides, self.extents, self.box, self.element_strides
        modes = self.swizzle_mode, self.fills_with_nan
        return bytes(MapFields(address, *dimensions, len(self.box) - 1, self.type, 0, *modes))
