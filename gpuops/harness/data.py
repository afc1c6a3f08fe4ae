"""Sources of inputs, and tables of chosen values that are tried in every combination."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from gpuops.core.spec import Shape
from gpuops.numerics.distributions import Generator
from gpuops.numerics.dtypes import BOOL, Array, DType, unsigned_dtype

# Called with an input's position for its own stream, and with nothing for the one all share.
Streams = Callable[..., Generator]


@dataclass(frozen=True)
class Data:
    label: str
    draw: Callable[[Streams, Sequence[Shape]], list[Array]]
    size: int | None = None  # the elements that it needs, if it goes through a table
    is_complete: bool = False  # whether these hold every combination in its tables
    is_ordinary: bool = False  # from an operator's first domain

    def rounds(self, streams: Streams, shapes: Sequence[Shape], most: int) -> list[list[Array]]:
        """Sets of inputs: more than one where the shapes are too small to hold its whole table."""
        count = min(-(-(self.size or 1) // max(*map(math.prod, shapes), 1)), most)
        if count == 1:
            return [self.draw(streams, shapes)]
        drawn = self.draw(streams, [(count, *shape) for shape in shapes])
        return [[values[turn, ...] for values in drawn] for turn in range(count)]


def all_values(dtype: DType) -> Array:
    count = 2 if dtype == BOOL else 256**dtype.itemsize
    return np.arange(count, dtype=unsigned_dtype(dtype)).view(dtype)


def from_tables(label: str, tables: Sequence[Array], most: int) -> Data:
    count = math.prod(values.size for values in tables)
    return Data(label, partial(_combinations, tables), min(count, most), count <= most)


def _combinations(
    tables: Sequence[Array], streams: Streams, shapes: Sequence[Shape]
) -> list[Array]:
    """Element i of the inputs spells the i-th combination, digit by digit, in shuffled order.

    With too few elements for that, each input goes through its own table, shuffled on its own.
    """
    count, inputs = math.prod(values.size for values in tables), []
    shuffled = cache(lambda size: streams().permutation(size))
    for position, (table, shape) in enumerate(zip(tables, shapes, strict=True)):
        size = math.prod(shape)
        if size < count:
            numbers = streams(position).permutation(max(size, table.size))[:size]
        else:
            place_value = math.prod(values.size for values in tables[:position])
            numbers = shuffled(size) // place_value
        inputs.append(np.asarray(table[numbers % table.size].reshape(shape)))
    return inputs
