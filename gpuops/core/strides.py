"""Arithmetic on shapes and strides, in whichever unit the caller uses."""

from functools import lru_cache

from gpuops.core.spec import Shape


@lru_cache(maxsize=1024)
def contiguous_strides(shape: Shape, itemsize: int = 1) -> Shape:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(extent, 1)
    return tuple(reversed(strides))


@lru_cache(maxsize=1024)
def span(shape: Shape, strides: Shape, itemsize: int = 1) -> tuple[int, int]:
    """Where the elements start and end, measured from the one at index zero."""
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(end, 0) for end in reaches), sum(max(end, 0) for end in reaches) + itemsize


def may_overlap_itself(shape: Shape, strides: Shape) -> bool:
    """False when each axis steps clear of all the axes with smaller strides."""
    covered = 0
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride <= covered:
            return 0 not in shape
        covered += (extent - 1) * stride
    return False


def broadcast_strides(shape: Shape, strides: Shape, rank: int) -> Shape:
    """The strides that repeat a tensor along new leading axes, and along axes of extent 1."""
    own = (0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True))
    return (*[0] * (rank - len(shape)), *own)


def broadcast_index(index: Shape, shape: Shape) -> Shape:
    """Where a tensor of that shape holds the element that broadcasting puts at `index`."""
    trailing = index[len(index) - len(shape) :]
    return tuple(0 if extent == 1 else at for at, extent in zip(trailing, shape, strict=True))
