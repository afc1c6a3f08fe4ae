"""Windows that slide over NCHW images, for shape rules, references and launches alike."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpuops.core.spec import UNKNOWN, Shape, TensorSpec
from gpuops.core.walk import Dimension, Operand, choose_index_bits, merged
from gpuops.errors import ShapeError
from gpuops.opdef.attributes import Attr

Pair = int | tuple[int, int]

_LARGEST_ATTRIBUTE = 2**31 - 1


def pair_attr(*default: int | None, minimum: int = 1, doc: str) -> Attr:
    return Attr(
        int | list[int] | None if default == (None,) else int | list[int],
        *default,
        minimum=minimum,
        maximum=_LARGEST_ATTRIBUTE,
        check=lambda value: isinstance(value, int) or len(value) == 2,
        rule="must be an int or a pair",
        doc=doc,
    )


def as_pair(value: Pair) -> tuple[int, int]:
    return (value, value) if isinstance(value, int) else value


def four_axes(name: str, spec: TensorSpec, axes: str = "N, C, H, W") -> Shape:
    if spec.shape is not None and len(spec.shape) != 4:
        raise ShapeError(f"{name} must have the four axes ({axes}), but has the shape {spec.shape}")
    return spec.shape or (UNKNOWN,) * 4


def image_for(shape: Shape) -> Shape:
    """For the suite: images with about the elements of that shape, and with its last extent."""
    if 0 in shape:
        return (0, 2, 4, 5) if len(shape) % 2 else (2, 0, 4, 5)
    if len(shape) == 1:
        return 1, 1, 1, *shape
    return 2, 2, max(-(-math.prod(shape[:-1]) // 4), 4), shape[-1]


class Overlap(NamedTuple):
    """Where some results' windows meet the image. There is either one result or one tap."""

    results: slice
    taps: slice
    inputs: slice


class Slide(NamedTuple):
    """Along one axis. The image's `extent` and the window's `size` may be unknown."""

    name: str
    extent: int
    size: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def starts(self) -> range:
        """Of the windows, in the image."""
        stop = self.extent + self.padding - self.span + 1
        if self.ceil_mode:  # one more may overhang, unless it would start past the image
            stop = min(stop + self.stride - 1, self.extent)
        return range(-self.padding, stop, self.stride)

    @property
    def results(self) -> int:
        if 0 in (self.extent, self.size):
            raise ShapeError(f"the {'window' if self.extent else 'image'}'s {self.name} is 0")
        if UNKNOWN in (self.extent, self.size):
            return UNKNOWN
        if not self.starts:
            raise ShapeError(
                f"the window spans {self.span}, which is more than the image's {self.name} "
                f"of {self.extent} with {self.padding} of padding on each side"
            )
        return len(self.starts)

    def overlaps(self) -> Iterator[Overlap]:
        """Each tap of each result that lies in the image, going by whichever are fewer."""
        if self.results <= self.size:
            for result, start in enumerate(self.starts):
                for taps, inputs in self._inside(start, self.dilation, self.size):
                    yield Overlap(slice(result, result + 1), taps, inputs)
        else:
            for tap in range(self.size):
                start = tap * self.dilation - self.padding
                for results, inputs in self._inside(start, self.stride, self.results):
                    yield Overlap(results, slice(tap, tap + 1), inputs)

    def _inside(self, start: int, step: int, count: int) -> Iterator[tuple[slice, slice]]:
        """Which of those positions lie in the image, and where. Nothing if none does."""
        first, stop = max(0, -(start // step)), min(count, -((start - self.extent) // step))
        if first < stop:
            yield slice(first, stop), slice(start + first * step, start + stop * step, step)


def slides(
    image: Shape, size: Any, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool = False
) -> list[Slide]:
    """Down the image, and across it."""
    columns = (image[2:], *map(as_pair, (size, stride, padding, dilation)), [ceil_mode] * 2)
    return list(map(Slide._make, zip(("height", "width"), *columns, strict=True)))


def window_fields(window: Sequence[Slide], x: Operand) -> list[int]:
    """The struct `Window` of windows.cuh."""
    return [
        field
        for slide, stride in zip(window, x.strides[2:], strict=True)
        for field in (slide.extent, stride, slide.size, slide.dilation, slide.padding)
    ]


def placements(window: Sequence[Slide], shape: Shape, out: Operand, x: Operand) -> list[Dimension]:
    """The walk `Placements` of windows.cuh, over that much of `out`."""
    down, across = window
    corners = (0, 0, down.stride, 0), (0, 0, 0, across.stride)
    strides = zip(out.strides, (*x.strides[:2], 0, 0), *corners, strict=True)
    return merged(list(map(Dimension, shape, strides))) or [Dimension(1, (0,) * 4)]


def window_index_bits(window: Sequence[Slide], *operands: Operand, spare_taps: int = 0) -> int:
    """A kernel may count `spare_taps` past a window's end."""
    reach = max(s.extent + 2 * s.padding + s.stride + spare_taps * s.dilation for s in window)
    positions = choose_index_bits((reach,), [operands[0]._replace(strides=(1,))])
    return max(positions, *(choose_index_bits(op.tensor.shape, [op]) for op in operands))
