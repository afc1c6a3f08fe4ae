"""Ways to lay a tensor out in memory."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuops.core.spec import Shape
from gpuops.core.strides import contiguous_strides
from gpuops.core.walk import VECTOR_BYTES
from gpuops.errors import UsageError, suggestion
from gpuops.numerics.dtypes import Array


class Placement(NamedTuple):
    """In elements. Without a `shift`, the lowest address is aligned like a fresh allocation."""

    strides: Shape
    shift: int = 0


def _padded(shape: Shape, lanes: int) -> Placement:
    """A gap after each row, and every row aligned, as `cudaMallocPitch` gives."""
    pitches = [(width // lanes + 1) * lanes for width in shape[-1:]]
    return Placement(contiguous_strides((*shape[:-1], *pitches)))


def _repeated(shape: Shape, lanes: int) -> Placement:
    """The first axis with several elements holds the same slice again and again."""
    axis = next((axis for axis, extent in enumerate(shape) if extent > 1), None)
    stored = tuple(1 if i == axis else extent for i, extent in enumerate(shape))
    strides = enumerate(contiguous_strides(stored))
    return Placement(tuple(0 if i == axis else stride for i, stride in strides))


def _scaled(shape: Shape, factor: int) -> Placement:
    return Placement(tuple(factor * stride for stride in contiguous_strides(shape)))


LAYOUTS: dict[str, Callable[[Shape, int], Placement]] = {
    "contiguous": lambda shape, _: Placement(contiguous_strides(shape)),
    "offset": lambda shape, _: Placement(contiguous_strides(shape), shift=1),
    "padded": _padded,
    "sliced": lambda shape, _: _scaled(shape, 2),
    "transposed": lambda shape, _: Placement(contiguous_strides(shape[::-1])[::-1]),
    "reversed": lambda shape, _: _scaled(shape, -1),
    "broadcast": _repeated,  # for inputs only
}


@lru_cache(maxsize=1024)
def place(layout: str, shape: Shape, itemsize: int) -> Placement:
    if layout == "offset8":  # for `check`: it passes a test of alignment that asks too little
        return Placement(contiguous_strides(shape), shift=8 // itemsize)
    if layout not in LAYOUTS:
        raise UsageError(f"unknown layout {layout!r}; {suggestion(layout, LAYOUTS)}")
    return LAYOUTS[layout](shape, VECTOR_BYTES // itemsize)


@lru_cache(maxsize=1024)
def stored_shape(shape: Shape, layout: str) -> Shape:
    """The part that the layout can hold. Along an axis with stride 0, one slice repeats."""
    strides = place(layout, shape, 1).strides
    return tuple(1 if stride == 0 else n for n, stride in zip(shape, strides, strict=True))


def as_stored(values: Array, layout: str) -> Array:
    if (stored := stored_shape(values.shape, layout)) == values.shape:
        return values
    return np.broadcast_to(values[tuple(map(slice, stored))], values.shape)
