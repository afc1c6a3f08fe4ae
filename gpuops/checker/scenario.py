"""One launch of a check, and what it can show."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuops.checker.options import CheckOptions
from gpuops.checker.values import ORDINARY, ValueKind
from gpuops.core.spec import Shape
from gpuops.errors import KernelFault
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array


@dataclass(frozen=True)
class Scenario:
    inputs: tuple[Array, ...]
    values: ValueKind = ORDINARY
    layout: str = "contiguous"
    laid_out: int | None = None  # a position among the inputs and then the outputs; None for all
    in_place: int | None = None  # the input that is the first output too
    repeats: bool = False

    @property
    def shape(self) -> Shape:
        """Of its largest input."""
        return max(self.inputs, key=lambda x: x.size).shape

    def layout_at(self, position: int) -> str:
        """Only inputs are strided."""
        is_chosen = self.laid_out in (None, position)
        is_allowed = position < len(self.inputs) or self.layout.startswith("offset")
        return self.layout if is_chosen and is_allowed else "contiguous"


class Symptom(NamedTuple):
    kind: str
    details: str
    cause: Hashable = None
    fault: KernelFault | None = None  # if the device raised it

    @classmethod
    def of_fault(cls, fault: KernelFault) -> "Symptom":
        return cls(fault.kind, str(fault), fault.cause, fault.with_traceback(None))

    @property
    def key(self) -> Hashable:
        return self.kind, self.cause


Observe = Callable[[Scenario], list[Symptom]]


def admit(options: CheckOptions, scenario: Scenario) -> Scenario:
    """With ordinary values in place of those that the options do not allow."""
    if all(options.allows(i, x).all() for i, x in enumerate(scenario.inputs)):
        return scenario
    rng = generator(0, "admit")
    inputs = (options.admit(i, x, rng) for i, x in enumerate(scenario.inputs))
    return replace(scenario, inputs=tuple(inputs))
