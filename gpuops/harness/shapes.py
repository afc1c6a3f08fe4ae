"""The shapes that a kernel's inputs can have together: a space to sweep, shrink and go huge in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from gpuops.core.spec import Shape

Shapes = tuple[Shape, ...]  # one for each input
Point = Mapping[str, int]  # the extent of each named dimension
SharedAxes = list[tuple[int, int]]  # inputs' positions and axes, whose extents must stay equal

INDEX_EDGES = (1 << 31, 1 << 32)  # where `int` and `unsigned` run out
LONG = 65_543
# Around a vector, a warp, common blocks and their multiples, with every remainder by 4 and by 8.
LENGTHS = sorted(
    [
        *range(1, 10),
        *(edge + step for edge in (16, 32, 64, 128, 256, 512, 1024) for step in (-1, 0, 1)),
        *(100, 262, 384, 768, 1000, 1027, 1536, 2048, 2049, 3072, 4096, 4103, 8192, 8195),
    ]
)


class ShapeSpace(ABC):
    """Whatever it gives is valid, and has no input of more than `max_elements`."""

    name: ClassVar[str]
    rarely_empty = False  # whether many right launchers never meet an empty input
    _bases: ClassVar[Sequence[Shape]] = ()  # of the sweep

    def __init__(self, inputs: int, max_elements: float = math.inf) -> None:
        self._inputs, self._max_elements = inputs, max_elements

    @abstractmethod
    def _spread(self, base: Shape) -> list[Shapes]: ...

    def like(self, base: Shape) -> list[Shapes]:
        """What it has that is most like inputs of that shape, the plainest first."""
        return self._fitting(self._spread(base))

    def point_like(self, base: Shape) -> Point:
        """Of `like(base)`, if its dimensions have names."""
        return {}

    def with_rows(self, count: int, length: int) -> list[Shapes]:
        """For data whose pattern runs along a row."""
        return self.like((count, length))

    def sweep(self) -> list[Shapes]:
        """Its awkward sizes, the small ones first."""
        return [shapes for base in self._bases for shapes in self.like(base)]

    def longest(self, size: int) -> list[Shapes]:
        """One row of up to that size, if the launcher spreads a row over its whole grid."""
        return []

    def huge(self) -> list[Shape]:
        """Of every input: where a 32-bit index or a grid runs out."""
        return [shape for shape in self._huge() if math.prod(shape) <= self._max_elements]

    def _huge(self) -> list[Shape]:
        return [(edge + (1 << 20) + 3,) for edge in INDEX_EDGES]

    def dimensions(self, shapes: Shapes) -> list[SharedAxes]:
        """Cutting the same slices from all axes of one of them leaves shapes of this space."""
        found = []
        for axis in range(-max(map(len, shapes)), 0):
            extents = {i: shape[axis] for i, shape in enumerate(shapes) if len(shape) >= -axis}
            found.append([(i, axis) for i in extents if extents[i] == max(extents.values())])
        return found

    def _fitting(self, cases: Iterable[Shapes]) -> list[Shapes]:
        return [shapes for shapes in cases if max(map(math.prod, shapes)) <= self._max_elements]


class EqualShapes(ShapeSpace):
    name = "equal"

    def _spread(self, base: Shape) -> list[Shapes]:
        return [(base,) * self._inputs]


class FlatShapes(EqualShapes):
    name = "flat"
    _bases = tuple((length,) for length in (*LENGTHS, LONG, 0))

    def _spread(self, base: Shape) -> list[Shapes]:
        return super()._spread((math.prod(base),))

    def with_rows(self, count: int, length: int) -> list[Shapes]:
        return self.like((length,))

    def longest(self, size: int) -> list[Shapes]:
        return self.like((int(min(size, self._max_elements)),))


class RowShapes(EqualShapes):
    name, rarely_empty = "rows", True
    _bases = (
        *[(1, 1), *((3, length) for length in LENGTHS), (1, 300), (2, LONG)],
        *[(8, 8), (31, 5), (33, 33), (64, 64), (65, 130), (257, 3), (4099, 1), (0, 4)],
    )

    def _spread(self, base: Shape) -> list[Shapes]:
        columns = base[-1] if base else 1
        return super()._spread((math.prod(base[:-1]), columns)) if columns else []

    def _huge(self) -> list[Shape]:
        return [(70_001, 3), *((edge // 1024 + 4099, 1024) for edge in INDEX_EDGES)]


class BroadcastShapes(EqualShapes):
    name = "broadcast"
    _bases = (
        *[(), (1,), (3,), (17,), (257,), (1027,), (4, 5), (33, 8), (5, 531), (3, 2, 16)],
        *[(2, 3, 4, 5), (0,), (3, 0)],
    )

    def _spread(self, base: Shape) -> list[Shapes]:
        found, positions = super()._spread(base), range(self._inputs)
        if len(base) < 2 or self._inputs < 2:
            return found
        # Inputs that repeat along alternate axes, so that no two dimensions merge.
        odd, even = (
            tuple(1 if axis % 2 == parity else extent for axis, extent in enumerate(base))
            for parity in (1, 0)
        )
        found.append(tuple(even if position % 2 else odd for position in positions))
        if len(base) <= 3 and 0 not in base:
            for smaller in ((*base[:-1], 1), base[-1:], ()):
                found += [tuple(smaller if i == j else base for i in positions) for j in positions]
        return found


class ListedShapes(ShapeSpace):
    """Only these cases, which neither shrink nor grow."""

    name = "listed"

    def __init__(self, cases: Iterable[Shapes], max_elements: float = math.inf) -> None:
        self._cases = sorted(dict.fromkeys(cases), key=element_count)
        super().__init__(len(self._cases[0]), max_elements)

    def _spread(self, base: Shape) -> list[Shapes]:
        def distance(shapes: Shapes) -> float:
            return abs(math.log((element_count(shapes) or 1e-9) / (math.prod(base) * self._inputs)))

        return [min(self._cases, key=distance)]

    def sweep(self) -> list[Shapes]:
        return self._fitting(self._cases)

    def _huge(self) -> list[Shape]:
        return []

    def dimensions(self, shapes: Shapes) -> list[SharedAxes]:
        return []


NAMED_SPACES = {
    space.name: space for space in (EqualShapes, BroadcastShapes, FlatShapes, RowShapes)
}


def element_count(shapes: Iterable[Shape]) -> int:
    return sum(map(math.prod, shapes))
