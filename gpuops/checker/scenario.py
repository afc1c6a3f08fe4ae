"""One launch of a check, and what it can show."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpuops.checker.domains import AllowedValues
from gpuops.checker.options import CheckOptions
from gpuops.checker.symptoms import MISSING_ACQUIRE
from gpuops.checker.values import ORDINARY, ValueKind
from gpuops.core.spec import Shape
from gpuops.emulator.faults import FindingOrigin, origin_of
from gpuops.emulator.ptx.syntax import SourceLine
from gpuops.emulator.schedules import IN_ORDER, Schedule
from gpuops.errors import KernelFault
from gpuops.harness.locating import users_line
from gpuops.harness.shapes import Point, Shapes
from gpuops.numerics.distributions import Generator, generator
from gpuops.numerics.dtypes import Array, widen
from gpuops.signatures.space import describe


@dataclass(frozen=True)
class Scenario:
    inputs: tuple[Array, ...]  # a scalar has rank 0
    values: ValueKind = ORDINARY
    layout: str = "contiguous"
    laid_out: int | None = None  # a position among the inputs and then the outputs; None for all
    in_place: int | None = None  # the input that is the first output too
    repeats: bool = False
    point: Point = field(default_factory=dict)
    schedule: Schedule = IN_ORDER
    moves_approximations: bool = False  # it also runs with those results off by their bounds

    @property
    def shape(self) -> Shape:
        """Of its largest input."""
        return max(self.inputs, key=lambda x: x.size).shape

    @property
    def sizes(self) -> str:
        """In words."""
        shapes = dict.fromkeys(str(x.shape) for x in self.inputs)
        return describe(self.point) or f"shape{'s' * (len(shapes) > 1)} {', '.join(shapes)}"

    def layout_at(self, position: int) -> str:
        """Only inputs are strided."""
        is_chosen = self.laid_out in (None, position)
        is_allowed = position < len(self.inputs) or self.layout.startswith("offset")
        return self.layout if is_chosen and is_allowed else "contiguous"

    def with_input(self, position: int, values: Array) -> "Scenario":
        return replace(self, inputs=(*self.inputs[:position], values, *self.inputs[position + 1 :]))

    def is_empty(self, options: CheckOptions) -> bool:
        sizes = options.sized.sizes(self.point) if options.sized else [x.size for x in self.inputs]
        return not all(sizes)


class WrongElements(NamedTuple):
    output: str
    actual: Array
    mask: Array
    worst: int  # a flat position


class Symptom(NamedTuple):
    kind: str
    details: str
    cause: Hashable = None
    fault: KernelFault | None = None  # if the device raised it
    example: str = ""  # a wrong value, in a few words
    wrong: WrongElements | None = None
    origin: FindingOrigin | None = None
    python_line: SourceLine | None = None  # of the launcher, where it raised

    @classmethod
    def of_fault(cls, fault: KernelFault) -> "Symptom":
        kind = MISSING_ACQUIRE if fault.lacks_acquire else fault.kind
        located = cls(kind, str(fault), origin=origin_of(fault), python_line=users_line(fault))
        return located._replace(cause=fault.cause, fault=fault.with_traceback(None))

    @property
    def key(self) -> Hashable:
        return self.kind, self.cause


Observe = Callable[[Scenario], list[Symptom]]


def draw(
    options: CheckOptions,
    shapes: Shapes,
    point: Point,
    stream: Callable[[int], Generator],
    kind: ValueKind = ORDINARY,
) -> Scenario:
    """`stream` takes an input's position."""
    inputs: list[Array] = []
    for position, domain in enumerate(domains_of(options, point, inputs)):
        shape, rng = shapes[position], stream(position)
        if not math.prod(shape) and options.sized:  # its range may be empty too
            inputs.append(np.empty(shape, domain.dtype))
            continue
        if (values := kind.draw(options, position, domain, shape, rng)) is None:
            values = domain.ordinary.sample(shape, domain.dtype, rng)
            if options.sized and not domain.is_scalar and (ends := domain.index_range):
                places = rng.choice(values.size, min(values.size, 2), replace=False)
                values.flat[places] = rng.permutation(np.array(ends, domain.dtype))[: len(places)]
        inputs.append(domain.admit(values, rng) if options.sized else values)
    return Scenario(tuple(inputs), kind, point=point)


def domains_of(options: CheckOptions, point: Point, inputs: list[Array]) -> Iterator[AllowedValues]:
    """One may depend on the scalars before it, so `inputs` must hold those by then."""
    known: dict[str, object] = dict(point)
    for position, name in enumerate(options.names):
        yield options.domain(position, known)
        if position in options.scalars:
            known = known | {name: widen(inputs[position]).item()}


def admit(options: CheckOptions, scenario: Scenario) -> Scenario:
    """The same scenario, or one with ordinary values in place of those that are not allowed."""
    inputs, rng = list(scenario.inputs), generator(0, "admit")
    for position, domain in enumerate(domains_of(options, scenario.point, inputs)):
        inputs[position] = domain.admit(inputs[position], rng)
    is_same = all(new is old for new, old in zip(inputs, scenario.inputs, strict=True))
    return scenario if is_same else replace(scenario, inputs=tuple(inputs))
