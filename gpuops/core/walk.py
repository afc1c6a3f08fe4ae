"""Plans how kernels step through strided tensors. The device code is engines/cuda/walk.cuh."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NamedTuple, get_args

import numpy as np

from gpuops.core.spec import MAX_RANK, Shape
from gpuops.core.strides import broadcast_strides
from gpuops.core.tensor import Tensor
from gpuops.core.views import planned_address
from gpuops.errors import UsageError
from gpuops.numerics.dtypes import DType, as_scalar

VECTOR_BYTES = 16
# Leaves room for the threads of the last block, which count past the end.
_MAX_NARROW_INDEX = 2**31 - 2**16

WalkPath = Literal["contiguous", "broadcast", "tiled", "strided"]
PATHS: tuple[WalkPath, ...] = get_args(WalkPath)


class Forced(NamedTuple):
    path: WalkPath | None = None
    index_bits: int | None = None


_forced = ContextVar("forced", default=Forced())  # noqa: B039 (a tuple is immutable)


@contextmanager
def force(path: WalkPath | None = None, index_bits: int | None = None) -> Iterator[None]:
    """Makes plans configured inside take a kernel variant that their tensors would not need."""
    token = _forced.set(Forced(path, index_bits))
    try:
        yield
    finally:
        _forced.reset(token)


def is_forced() -> bool:
    return any(_forced.get())


class Operand(NamedTuple):
    """A tensor as a kernel walks it: strides in elements, one for each axis of the walk."""

    tensor: Tensor
    strides: Shape
    dtype: DType

    @classmethod
    def broadcast(cls, tensor: Tensor, rank: int, dtype: DType | None = None) -> "Operand":
        strides = tuple(stride // tensor.dtype.itemsize for stride in tensor.strides)
        seen_as = tensor.dtype if dtype is None else dtype
        return cls(tensor, broadcast_strides(tensor.shape, strides, rank), seen_as)

    def is_aligned(self, lanes: int, outer_strides: Sequence[int]) -> bool:
        """Whether every row starts on a whole vector."""
        starts = (planned_address(self.tensor) // self.dtype.itemsize, *outer_strides)
        return all(start % lanes == 0 for start in starts)


class Dimension(NamedTuple):
    extent: int
    strides: Shape  # one for each operand


def count_of(dimensions: Sequence[Dimension]) -> int:
    return math.prod(dimension.extent for dimension in dimensions)


def merge_dimensions(shape: Shape, strides: Sequence[Shape]) -> list[Dimension]:
    """The fewest dimensions that walk all operands, the first operand's fastest one first."""
    axes = [
        Dimension(extent, tuple(operand[axis] for operand in strides))
        for axis, extent in enumerate(shape)
        if extent != 1
    ]
    walk: list[Dimension] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.strides[0])):
        if walk and axis.strides == tuple(walk[-1].extent * s for s in walk[-1].strides):
            walk[-1] = Dimension(walk[-1].extent * axis.extent, walk[-1].strides)
        else:
            walk.append(axis)
    return walk or [Dimension(1, (1,) * len(strides))]


def merged(axes: Sequence[Dimension]) -> list[Dimension]:
    """The fewest axes that walk the same elements, and none for a single element."""
    strides = list(zip(*(axis.strides for axis in axes), strict=True))
    found = merge_dimensions(tuple(axis.extent for axis in axes), strides)
    return [axis for axis in found if axis.extent != 1]


def allows_vectors(
    operands: Sequence[Operand], lanes: int, row: Dimension, outer: Sequence[Dimension]
) -> bool:
    """Whether each operand repeats one value along the row, or is dense and aligned."""
    return all(
        stride == 0 or (stride == 1 and operand.is_aligned(lanes, outer_strides))
        for operand, stride, *outer_strides in zip(
            operands, row.strides, *(dimension.strides for dimension in outer), strict=True
        )
    )


def choose_path(possible: Sequence[WalkPath]) -> WalkPath:
    """Takes the possible paths, the fastest first."""
    wanted = _forced.get().path
    if wanted is not None and wanted not in possible:
        raise UsageError(f"these tensors do not allow the {wanted} path")
    return wanted or possible[0]


def choose_index_bits(shape: Shape, operands: Sequence[Operand]) -> int:
    count, reaches = 1, [0] * len(operands)
    for axis, extent in enumerate(shape):
        count *= max(extent, 1)
        for position, operand in enumerate(operands):
            reaches[position] += extent * abs(operand.strides[axis])
    needed = 32 if max(count, *reaches) <= _MAX_NARROW_INDEX else 64
    wanted = _forced.get().index_bits
    if wanted is not None and wanted not in (needed, 64):
        raise UsageError(f"these tensors do not allow {wanted}-bit indices")
    return wanted or needed


def index_dtype(bits: int) -> DType:
    return np.dtype(f"i{bits // 8}")


def magic_divisor(divisor: int) -> tuple[int, int]:
    """Division by multiply and shift: n // divisor = (n + (n * m >> 32)) >> s, both below 2^31.

    2^32 + m is 2^(32 + s) / divisor rounded up. That is too large by at most 1, which adds less
    than 2^-s <= 1 / divisor to the quotient: too little to reach the next whole number.
    """
    shift = (divisor - 1).bit_length()
    return (1 << 32 + shift) // divisor + 1 - (1 << 32), shift


def pack_walk(dimensions: Sequence[Dimension], index_bits: int) -> np.generic:
    """The kernel argument `Walk<Index, Operands>`."""
    count, words = 1, []
    for extent, strides in dimensions:
        count *= extent
        words += [extent, *(magic_divisor(extent) if index_bits == 32 else (0, 0)), *strides]
    unused = [0] * (len(words) // len(dimensions) * (MAX_RANK - len(dimensions)))
    return pack_indices(index_bits, count, len(dimensions), *words, *unused)


def pack_indices(index_bits: int, *numbers: int) -> np.generic:
    """A kernel argument that is a struct of `Index`es."""
    packed = np.array(numbers).astype(index_dtype(index_bits))
    return as_scalar(packed.view([("words", packed.dtype, packed.size)]))
