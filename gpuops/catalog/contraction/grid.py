"""What the launches of this family share: axes, and grids of any length."""

from collections.abc import Sequence

from gpuops.core.walk import Dimension, merge_dimensions

_MAX_X = 2**31 - 1


def merged(axes: Sequence[Dimension]) -> list[Dimension]:
    """The fewest axes that walk the same elements, and none for a single element."""
    strides = list(zip(*(axis.strides for axis in axes), strict=True))
    found = merge_dimensions(tuple(axis.extent for axis in axes), strides)
    return [axis for axis in found if axis.extent != 1]


def grid_of(blocks: int, slices: int = 1) -> tuple[int, int, int]:
    """It may hold a few blocks more, which the kernel must leave idle."""
    layers = -(-blocks // _MAX_X)
    return -(-blocks // layers), slices, layers
