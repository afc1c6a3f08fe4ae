"""Lays out a wgmma operand in shared memory, by the canonical layouts of the PTX ISA."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.tensor_cores.fragments import Fragment, Indices

_MODES = {16: 0, 128: 1, 64: 2, 32: 3}
_K_BYTES, _LINE_BYTES, _MOST_SWIZZLE = 32, 128, 1024


class SharedLayout(NamedTuple):
    swizzle: int  # in bytes; 16 is none
    is_transposed: bool = False
    base_offset: int = 0  # the pattern starts this many lines of 128 bytes past a boundary

    @property
    def _start(self) -> int:
        """A K-major operand is the last step along k of a swizzled tile."""
        return 0 if self.is_transposed else max(self.swizzle - _K_BYTES, 0)

    @property
    def _offsets(self) -> tuple[int, int]:
        """The leading one and the stride."""
        if self.swizzle == 16:
            return 128, 256
        return 16 * self.swizzle if self.is_transposed else 16, 8 * self.swizzle

    @property
    def descriptor(self) -> int:
        """For a tile at address 0."""
        start, (leading, stride) = self._start + _LINE_BYTES * self.base_offset, self._offsets
        fields = start >> 4 | leading >> 4 << 16 | stride >> 4 << 32
        return fields | self.base_offset << 49 | _MODES[self.swizzle] << 62

    def places(self, operand: Fragment) -> Indices:
        """Of each byte, by row and then along k."""
        (row, byte), (leading, stride) = np.indices((operand.rows, _K_BYTES)), self._offsets
        width = self.swizzle
        if self.is_transposed:
            k, (atom, within) = byte // 2, np.divmod(2 * row + byte % 2, width)
            across, along = (stride, leading) if width == 16 else (leading, stride)
            plain = atom * across + within + k % 8 * width + k // 8 * along
        else:
            plain = row // 8 * stride + row % 8 * width + byte // 16 * leading + byte % 16
        plain += self._start
        swizzled = plain ^ plain // _LINE_BYTES % (width // 16) * 16
        return np.asarray(swizzled + _LINE_BYTES * self.base_offset)

    def size(self, operand: Fragment) -> int:
        return (int(self.places(operand).max()) // _MOST_SWIZZLE + 1) * _MOST_SWIZZLE

    def image(self, operand: Fragment, rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """From `rows[block, row, byte]`. What lies between the operand's bytes is NaN."""
        image = np.full((len(rows), self.size(operand)), 0xFF, np.uint8)
        image[:, self.places(operand)] = rows
        return image
