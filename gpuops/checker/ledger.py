"""What a check ran and what it left out, so that a pass says what it is worth."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuops.core.spec import Shape
from gpuops.harness.shapes import INDEX_EDGES, Point
from gpuops.signatures.space import describe


class LeftOut(NamedTuple):
    """Why a case did not run."""

    reason: str
    detail: str = ""  # which may differ from case to case
    is_a_limit: bool = False  # of the launcher or its kernel, and not of this machine
    is_refusal: bool = False  # by the launcher
    point: Point | None = None

    @classmethod
    def by(cls, error: Exception) -> "LeftOut":
        if isinstance(error, OverflowError):
            return cls("the launcher raised OverflowError", str(error), True, True)
        return cls("there is no room", str(error))


class Ledger:
    """A case is known by the shape of its largest input."""

    def __init__(self) -> None:
        self.cases, self.launches, self._most_elements = 0, 0, 0
        self.compared: set[str] = set()  # the outputs in which some number was asked for
        self.unchecked_lengths: set[int] = set()  # of sums that may lose all their digits
        self.left_out: list[tuple[Shape, LeftOut]] = []
        self.unreached = ""  # the dimensions that were too costly to make long
        self.uncrowded = ""  # why waiting blocks never filled the GPU

    def note_run(self, shape: Shape) -> None:
        self.cases += 1
        self._most_elements = max(self._most_elements, math.prod(shape))

    def forget_past(self, size: int) -> None:
        """The kernel is known to fail there."""
        edge = max(edge for edge in INDEX_EDGES if edge <= size)
        self.left_out = [gap for gap in self.left_out if math.prod(gap[0]) < edge]

    def describe_gaps(self) -> str:
        """For a signature, in one line."""
        if self.unreached or any(why.point for _, why in self.left_out):
            smallest_last = sorted(self.left_out, key=lambda gap: -math.prod(gap[0]))
            gaps = [
                f"{describe(why.point or {})} did not run: {why.reason}."
                for why in {why.reason: why for _, why in smallest_last}.values()
            ]
            return " ".join(filter(None, [self.unreached, self.uncrowded, *gaps])).strip()
        return "\n".join(filter(None, [*self._gaps(), self.uncrowded]))

    def _gaps(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for shape, why in sorted(self.left_out, key=lambda gap: math.prod(gap[0])):
            by_reason[why.reason].append((shape, why))
        if any(math.prod(shape) > self._most_elements for shape, _ in self.left_out):
            yield f"Nothing past {self._most_elements:,} elements ran."
        for (shape, why), *others in by_reason.values():
            count = len(others) + 1
            cases = f"{count} cases from the shape {shape} on" if others else f"The shape {shape}"
            cases = f"The huge sizes from {shape} on" if math.prod(shape) > 1 << 31 else cases
            yield f"{cases} did not run: {why.reason}" + f" ({why.detail})" * bool(why.detail) + "."
        if any(why.is_a_limit for _, why in self.left_out):
            yield "If such sizes cannot occur, declare max_elements (--max-elements)."
