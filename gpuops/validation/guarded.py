"""Tensors that can tell whether a kernel wrote where it should not have."""

import numpy as np
from numpy.typing import ArrayLike

from gpuops.core.spec import Shape
from gpuops.core.strides import span
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Bytes, Device
from gpuops.errors import StateError
from gpuops.numerics.dtypes import (
    Array,
    DType,
    bits,
    float_info,
    is_float,
    poison_bits,
    unsigned_dtype,
)
from gpuops.validation.layouts import as_stored, place
from gpuops.validation.wording import show_index, show_value

GUARD_BYTES = 512


class GuardedTensor(Tensor):
    """Allocated between guard bands, in any layout. The gaps of a layout are guarded too.

    `host` holds the values that it was filled with, in memory that no kernel can reach.
    """

    def __init__(
        self,
        contents: Array,
        *,
        layout: str,
        device: Device,
        rng: np.random.Generator,
        is_poison: bool = False,
        name: str = "",
    ) -> None:
        super().__init__(contents.shape, contents.dtype, device=device)
        size, placement = contents.itemsize, place(layout, contents.shape, contents.itemsize)
        strides = tuple(size * each for each in placement.strides)
        start, stop = span(self.shape, strides, size)
        offset = GUARD_BYTES + size * placement.shift - start

        self._image = _noise(rng, offset + stop + GUARD_BYTES, self.dtype)
        self._place(device.allocate(self._image.size), offset, strides)
        self._memory.label(name)
        self._seen: Array = as_stored(contents, layout).copy()
        self._seen.flags.writeable = False
        self._host: Array | None = None if is_poison else self._seen
        self.poison: Array | None = bits(self._seen) if is_poison else None
        self._may_change = self._starts_unwritten = is_poison
        self._elements(self._image)[...] = bits(self._seen)
        self.restore()
        self._memory.confine(*self._span)

    def __len__(self) -> int:
        """As a launcher that was written for CuPy arrays may ask."""
        if not self.ndim:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    @property
    def host(self) -> Array:
        if self._host is None:
            raise StateError(f"{self!r} was given no fill, so it has no host values")
        return self._host

    @property
    def is_filled(self) -> bool:
        return self._host is not None

    def get(self) -> Array:
        values = super().get()
        self._seen = values.copy()  # a change that the test has looked at is the test's to judge
        return values

    def set(self, values: ArrayLike) -> None:
        super().set(values)
        self._host, self.poison = self.get(), None
        self._host.flags.writeable = False

    def restore(self) -> None:
        """Puts back what the memory held at the start, guards and all."""
        self._memory.write(0, self._image)
        if self._starts_unwritten:
            self._memory.forget(*self._span)

    def note_written(self) -> None:
        self._may_change = True

    def damage(self, name: str) -> list[str]:
        """A sentence for stray writes, and one for a change that nobody asked for or read."""
        memory, found = self._memory.read(0, self._image.size), []
        elements = self._elements(memory)
        if not self._may_change and (changed := elements != bits(self._seen)).any():
            index = tuple(map(int, np.unravel_index(changed.argmax(), self.shape)))
            before, after = self._seen[index], elements.view(self.dtype)[index]
            found.append(
                f"the input {name} was changed, in {changed.sum():,} of {self.size:,} elements: "
                f"{name}{show_index(index)} was {show_value(before)}, and is {show_value(after)}"
            )
        elements[...] = self._elements(self._image)
        if (strays := np.flatnonzero(memory != self._image)).size:
            found.append(
                f"stray write: the guard band of {name} is damaged in {strays.size:,} bytes, "
                f"first {self._describe_position(int(strays[0]))}"
            )
        return found

    def _elements(self, memory: Bytes) -> Array:
        return bits(self._view(memory, 0))

    def _describe_position(self, byte: int) -> str:
        (start, stop), size = self._span, self.dtype.itemsize
        if byte < start:
            return f"{-((byte - start) // size)} element(s) before its start"
        if byte >= stop:
            return f"{(byte - stop) // size + 1} element(s) past its end"
        return f"in a gap of its layout, {(byte - start) // size} element(s) from its start"


def poison(shape: Shape, dtype: DType, expected: Array | None = None) -> Array:
    """What an output starts as. Given the right answer, it is far from that in every element."""
    pattern = np.full(shape, poison_bits(dtype), unsigned_dtype(dtype))
    if expected is not None and dtype.kind != "b":
        top = 1 << 8 * dtype.itemsize - 1
        pattern[...] = pattern & top - 1 | ~bits(expected) & top
    return pattern.view(dtype)


def _noise(rng: np.random.Generator, size: int, dtype: DType) -> Bytes:
    """Random, so that copying one guard onto another shows. For floats, signalling NaNs, which
    spoil whatever a stray read feeds them to."""
    noise = np.frombuffer(rng.bytes(size), unsigned_dtype(dtype)).copy()
    if is_float(dtype):
        info = float_info(dtype)
        noise &= ~noise.dtype.type(1 << info.nmant - 1)
        noise |= ((1 << info.nexp) - 1) << info.nmant | 1
    return noise.view(np.uint8)
