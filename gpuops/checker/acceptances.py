"""An acceptance lets one finding pass, for a reason. `accepting.py` says when it may."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuops.harness.places import Place


class Acceptance(NamedTuple):
    kind: str
    reason: str
    lines: tuple[int | str, ...] = ()  # the finding is at each: a number, or some of its text
    unless: str = ""  # conditions, within which the search starts again and accepts no more
    kernel: str = ""  # of a waiver, which takes every finding of its kind there

    def fits(self, kind: str, kernel: str, places: Sequence[Place]) -> bool:
        """A template's name covers all its instances."""
        is_here = self.kernel in ("", kernel, kernel.partition("<")[0])
        are_found = (any(_is_at(place, line) for place in places) for line in self.lines)
        return kind == self.kind and is_here and all(are_found)

    def __str__(self) -> str:
        lines = (f"line {line}" if isinstance(line, int) else repr(line) for line in self.lines)
        return " at ".join(filter(None, [self.kind, " and ".join(lines)]))


def _is_at(place: Place, line: int | str) -> bool:
    """White space does not count, so that formatting a file changes nothing."""
    if isinstance(line, int):
        return place.line == line
    return "".join(line.split()) in "".join(place.code.split())
