"""One launch of a check, and what it can show."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuops.core.spec import Shape
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array
from gpuops.validation.checking.contract import Contract


@dataclass(frozen=True)
class Scenario:
    inputs: tuple[Array, ...]
    data: str = "ordinary values"
    is_biased: bool = False  # its values are so alike that roundings add up
    layout: str = "contiguous"
    laid_out: int | None = None  # a position among the inputs and then the outputs; None for all
    in_place: int | None = None  # the input that is the first output too
    repeats: bool = False

    @property
    def shape(self) -> Shape:
        """Of its largest input."""
        return max(self.inputs, key=lambda each: each.size).shape

    @property
    def is_extreme(self) -> bool:
        """Whether it was drawn to overflow the intermediate results of a sum."""
        return self.data in ("huge values", "tiny values", "the lowest finite value")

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


Observe = Callable[[Scenario], list[Symptom]]


def admit(contract: Contract, scenario: Scenario) -> Scenario:
    """With ordinary values in place of those that the contract does not allow."""
    if all(contract.allows(i, each).all() for i, each in enumerate(scenario.inputs)):
        return scenario
    rng = generator(0, "admit")
    inputs = (contract.admit(i, each, rng) for i, each in enumerate(scenario.inputs))
    return replace(scenario, inputs=tuple(inputs))
