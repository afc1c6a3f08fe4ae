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
_EDGE_WORDS = GUARD_BYTES // 8 + 1  # with room for a shifted start, or a ragged end
_RUN_BYTES = 1 << 20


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

        self._has_gaps = stop - start > contents.nbytes
        self._image = _image(rng, offset + stop + GUARD_BYTES, self.dtype, self._has_gaps)
        self._place(device.allocate(self._image.size), offset, strides)
        self._memory.label(name)
        elements = self._view(self._image, 0)
        bits(elements)[...] = bits(as_stored(contents, layout))
        self._start: Array = elements if elements.flags.c_contiguous else elements.copy()
        self._start.flags.writeable = False
        self._seen = self._start
        self._host: Array | None = None if is_poison else self._seen
        self.poison: Array | None = bits(self._seen) if is_poison else None
        self._may_change = self._starts_unwritten = is_poison
        self._is_read_only = False
        self.restore()
        self._memory.confine(*self._span)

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
        if not (self._may_change or self._is_read_only):
            self._seen = values.copy()  # a change that the test has looked at is its to judge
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
        self._may_change = not self._is_read_only

    def forbid_changes(self) -> None:
        """For a launcher's input. A test may excuse a change to its tensor; a launcher may not."""
        self._is_read_only = True

    def damage(self, name: str) -> list[str]:
        """A sentence for stray writes, and one for a change that nobody asked for or read."""
        if self._is_plainly_intact():
            return []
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

    def _is_plainly_intact(self) -> bool:
        """The usual case, in which whole runs of bytes are as they started."""
        (start, stop), end = self._span, self._image.size
        if self._may_change and not self._has_gaps:
            runs = [(0, start), (stop, end)]
        elif not self._may_change and self._seen is self._start:
            runs = [(each, min(each + _RUN_BYTES, end)) for each in range(0, end, _RUN_BYTES)]
        else:
            return False
        read, image = self._memory.read, self._image
        return all(read(low, high).tobytes() == image[low:high].tobytes() for low, high in runs)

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
    pattern = np.empty(shape, unsigned_dtype(dtype))
    if expected is None or dtype.kind == "b":
        pattern[...] = poison_bits(dtype)
    else:
        top = 1 << 8 * dtype.itemsize - 1
        np.bitwise_and(bits(expected), top, out=pattern)
        pattern ^= poison_bits(dtype) | top
    return pattern.view(dtype)


def _image(rng: np.random.Generator, size: int, dtype: DType, has_gaps: bool) -> Bytes:
    """Bytes with noise wherever there will be no element."""
    words = -(-size // 8)
    if has_gaps or words <= 2 * _EDGE_WORDS:
        return _noise(rng, words, dtype).view(np.uint8)[:size]
    image, noise = np.empty(words, np.uint64), _noise(rng, 2 * _EDGE_WORDS, dtype)
    image[:_EDGE_WORDS], image[-_EDGE_WORDS:] = noise[:_EDGE_WORDS], noise[_EDGE_WORDS:]
    return image.view(np.uint8)[:size]


def _noise(rng: np.random.Generator, words: int, dtype: DType) -> Array:
    """Random, so that copying one guard onto another shows. For floats, signalling NaNs, which
    spoil whatever a stray read feeds them to."""
    noise: Array = rng.bit_generator.random_raw(words)
    if is_float(dtype):
        info, lanes = float_info(dtype), noise.view(unsigned_dtype(dtype))
        lanes &= (1 << info.bits) - 1 ^ 1 << info.nmant - 1
        lanes |= ((1 << info.nexp) - 1) << info.nmant | 1
    return noise
