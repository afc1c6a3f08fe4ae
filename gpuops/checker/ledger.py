"""What a check ran and what it left out, so that a pass says what it is worth."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuops.core.spec import Shape


class LeftOut(NamedTuple):
    """Why a case did not run."""

    reason: str
    detail: str = ""  # which may differ from case to case
    is_a_limit: bool = False  # of the launcher or its kernel, and not of this machine

    @classmethod
    def by(cls, error: Exception) -> "LeftOut":
        if isinstance(error, OverflowError):
            return cls("the launcher raised OverflowError", str(error), is_a_limit=True)
        return cls("there is no room", str(error))


class Ledger:
    """A case is known by the shape of its largest input."""

    def __init__(self) -> None:
        self.cases, self.launches, self._most_elements = 0, 0, 0
        self.compared: set[str] = set()  # the outputs in which some number was asked for
        self.left_out: list[tuple[Shape, LeftOut]] = []

    def note_run(self, shape: Shape) -> None:
        self.cases += 1
        self._most_elements = max(self._most_elements, math.prod(shape))

    def describe_gaps(self) -> str:
        return "\n".join(self._gaps()) if self.left_out else ""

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
            yield "If such sizes cannot occur, declare max_elements."
