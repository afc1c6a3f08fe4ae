"""Where a finding is, in the source and in an output. Plain data, which reports store as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpuops.errors import UsageError

MAX_MAP_CELLS = 96  # along each side
# A cell's share of wrong elements: none, up to a third, up to two thirds, not all, and all.
SHADES = ".1234"


@dataclass(frozen=True)
class Place:
    """A line of source, with those around it."""

    file: str
    line: int
    note: str = ""  # what happens there, as in "a write by thread (0, 0, 0) of block (1, 0, 0)"
    is_file: bool = True  # or else `file` only names a text that the program compiled
    excerpt: tuple[str, ...] = ()
    excerpt_line: int = 1  # the number of its first line

    def __post_init__(self) -> None:
        if min(self.line, self.excerpt_line) < 1:
            raise UsageError(f"a finding is at line {min(self.line, self.excerpt_line)}")

    @property
    def code(self) -> str:
        at = self.line - self.excerpt_line
        return self.excerpt[at].strip() if 0 <= at < len(self.excerpt) else ""


def foremost(places: Sequence[Place]) -> Place | None:
    """The first that an editor can open, or else the first."""
    return max(places, key=lambda place: place.is_file, default=None)


@dataclass(frozen=True)
class ErrorMap:
    """The wrong elements of an output, seen as a matrix whose columns are its last axis."""

    output: str
    shape: tuple[int, ...]
    wrong: int
    cells: tuple[str, ...]  # a row of `SHADES` each
    cell_shape: tuple[int, int] = (1, 1)  # the rows and columns of elements in a cell
    is_wrapped: bool = False  # a vector, whose cells go on from one row to the next
    case: str = ""

    def __post_init__(self) -> None:
        sides = [len(self.cells), *map(len, self.cells)]
        if min(*sides, *self.cell_shape) < 1 or max(sides) > MAX_MAP_CELLS:
            raise UsageError(f"an error map has 1 to {MAX_MAP_CELLS} cells a side, none empty")
        if not all(0 <= count < 1 << 63 for count in (*self.shape, *self.cell_shape, self.wrong)):
            raise UsageError("an error map's counts are from 0 to 2^63")
        if not set("".join(self.cells)) <= set(SHADES):
            raise UsageError(f"an error map's cells are each one of {SHADES!r}")
