"""One launch of a check, and what it can show."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from gpuops.numerics.dtypes import Array


@dataclass(frozen=True)
class Scenario:
    inputs: tuple[Array, ...]
    data: str = "ordinary values"
    is_biased: bool = False  # its values are so alike that roundings add up
    layout: str = "contiguous"
    laid_out: int | None = None  # a position among the inputs and then the outputs; None for all
    in_place: int | None = None  # the input that is the first output too
    repeats: bool = False

    def layout_at(self, position: int) -> str:
        """Only inputs are strided."""
        is_chosen = self.laid_out in (None, position)
        is_allowed = position < len(self.inputs) or self.layout.startswith("offset")
        return self.layout if is_chosen and is_allowed else "contiguous"


class Symptom(NamedTuple):
    kind: str
    details: str
    cause: Hashable = None

    @property
    def key(self) -> Hashable:
        return self.kind, self.cause
