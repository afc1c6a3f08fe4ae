"""Tensors that can tell whether a kernel wrote where it should not have."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuops.core.spec import Shape
from gpuops.core.strides import span
from gpuops.core.tensor import Tensor
from gpuops.devices.protocol import Bytes, Device
from gpuops.errors import StateError
from gpuops.harness.formatting import show_index, show_value
from gpuops.harness.layouts import as_stored, place
from gpuops.numerics.dtypes import (
    E4M3,
    Array,
    DType,
    bits,
    float_info,
    is_float,
    is_float8,
    poison_bits,
    unsigned_dtype,
    widen,
)

GUARD_BYTES = 512
_EDGE_WORDS = GUARD_BYTES // 8 + 1  # with room for a shifted start, or a ragged end
_RUN_BYTES = 1 << 20
_FINITE_FLOAT8_POISON = 0x83


class Damage(NamedTuple):
    kind: Literal["out-of-bounds", "input-changed"]
    tensor: str
    message: str


class GuardedTensor(Tensor):
    """Allocated between guard bands, in any layout. The gaps of a layout are guarded too.

    `host` holds the values that it was filled with, in memory that no kernel can reach. While
    `may_change` is None, a change is excused if it was an operator's `out`, or was read afterwards.
    """

    def __init__(
        self,
        contents: Array,
        *,
        device: Device,
        rng: np.random.Generator,
        layout: str = "contiguous",
        is_poison: bool = False,
        name: str = "",
    ) -> None:
        super().__init__(contents.shape, contents.dtype, device=device)
        size, placement = contents.itemsize, place(layout, contents.shape, contents.itemsize)
        strides = tuple(size * stride for stride in placement.strides)
        start, stop = span(self.shape, strides, size)
        offset = GUARD_BYTES + size * placement.shift - start

        self._has_gaps = stop - start > contents.nbytes
        self._image = _image(rng, offset + stop + GUARD_BYTES, self.dtype, self._has_gaps)
        self._place(device.allocate(self._image.size), offset, strides)
        self._memory.label(name)
        elements = self._view(self._image, 0)
        bits(elements)[...] = bits(as_stored(contents, layout))
        self.start: Array = elements if elements.flags.c_contiguous else elements.copy()
        self.start.flags.writeable = False
        self._seen = self.start
        self._host: Array | None = None if is_poison else self._seen
        self.poison: Array | None = bits(self._seen) if is_poison else None
        self.name, self._starts_unwritten = name, is_poison
        self.may_change: bool | None = is_poison or None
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
        if self.may_change is None:
            self._seen = values.copy()  # a change that the test has looked at is its to judge
        return values

    read_back = get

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
        if self.may_change is None:
            self.may_change = True

    def damage(self, name: str) -> list[str]:
        return [found.message for found in self.find_damage(name)]

    def find_damage(self, name: str) -> list[Damage]:
        """Stray writes, and a change that nothing excuses."""
        if self._is_plainly_intact():
            return []
        memory, found = self._memory.read(0, self._image.size), []
        elements = self._elements(memory)
        if not self.may_change and (changed := elements != bits(self._seen)).any():
            index = tuple(map(int, np.unravel_index(changed.argmax(), self.shape)))
            before, after = self._seen[index], elements.view(self.dtype)[index]
            message = (
                f"the input {name} was changed, in {changed.sum():,} of {self.size:,} elements: "
                f"{name}{show_index(index)} was {show_value(before)}, and is {show_value(after)}"
            )
            found.append(Damage("input-changed", name, message))
        elements[...] = self._elements(self._image)
        if (strays := np.flatnonzero(memory != self._image)).size:
            message = (
                f"stray write: the guard band of {name} is damaged in {strays.size:,} bytes, "
                f"first {self._describe_position(int(strays[0]))}"
            )
            found.append(Damage("out-of-bounds", name, message))
        return found

    def _is_plainly_intact(self) -> bool:
        """The usual case, in which whole runs of bytes are as they started."""
        (start, stop), end = self._span, self._image.size
        if self.may_change and not self._has_gaps:
            runs = [(0, start), (stop, end)]
        elif not self.may_change and self._seen is self.start:
            runs = [(low, min(low + _RUN_BYTES, end)) for low in range(0, end, _RUN_BYTES)]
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


def poison(
    shape: Shape, dtype: DType, expected: Array | None = None, unlike: Iterable[Array] = ()
) -> Array:
    """What an output starts as. Given the right answer, it is far from that in every element.

    It differs from each array that it is to be `unlike`, whose values a kernel may pass on.
    """
    if expected is None and not unlike:  # it takes no memory, whatever the shape
        one = np.array(poison_bits(dtype), unsigned_dtype(dtype))
        return np.broadcast_to(one.view(dtype), shape)
    if is_float8(dtype):
        return _float8_poison(shape, dtype, [*unlike, *([] if expected is None else [expected])])
    pattern = np.empty(shape, unsigned_dtype(dtype))
    if expected is None or dtype.kind == "b":
        pattern[...] = poison_bits(dtype)
    else:
        top = 1 << 8 * dtype.itemsize - 1
        np.bitwise_and(bits(expected), top, out=pattern)
        pattern ^= poison_bits(dtype) | top
    for values in unlike:
        if (values.shape, values.dtype) == (shape, dtype):
            pattern[bits(values) << 1 == pattern << 1] ^= 2
    return pattern.view(dtype)


def _float8_poison(shape: Shape, dtype: DType, unlike: Iterable[Array]) -> Array:
    """float8 has too few NaNs to spare one, so where one may be written, it is a subnormal."""
    pattern = np.full(shape, poison_bits(dtype), np.uint8)
    for values in unlike:
        if (values.shape, values.dtype) == (shape, dtype):
            pattern[np.isnan(widen(values))] = _FINITE_FLOAT8_POISON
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
    if dtype == E4M3:  # whose NaNs differ only in sign
        noise.view(np.uint8)[...] |= 0x7F
    elif is_float(dtype):
        info, lanes = float_info(dtype), noise.view(unsigned_dtype(dtype))
        lanes &= (1 << info.bits) - 1 ^ 1 << info.nmant - 1
        lanes |= ((1 << info.nexp) - 1) << info.nmant | 1
    return noise
