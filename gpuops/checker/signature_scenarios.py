"""The scenarios for a signature. What a kernel may merely assume comes last."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpuops.checker.capped_grids import past_capped_grids
from gpuops.checker.ignored import with_nan_where_ignored
from gpuops.checker.options import OFFSETS
from gpuops.checker.scenario import Scenario, domains_of
from gpuops.checker.scenarios import FOR_LAYOUTS, FOR_VALUES, Scenarios
from gpuops.checker.subject import Subject
from gpuops.checker.sweep import Sweep
from gpuops.checker.values import MASKS, ORDINARY, SMALL, SPARSE, ValueKind
from gpuops.errors import DTypeError
from gpuops.harness.shapes import LONG, Point
from gpuops.numerics.dtypes import Array, convert

# Each is tried where the scalar's dtype and conditions allow it.
SCALAR_VALUES = (0, 1, -1, 0.5, 2, -0.3, 1e-5, 100)


class SignatureScenarios(Scenarios):
    def __init__(self, subject: Subject, seed: int) -> None:
        super().__init__(subject, seed)
        assert subject.options.sized
        self._space, self.sweep = subject.options.sized, Sweep(subject, self.at)

    def __iter__(self) -> Iterator[Scenario]:
        options, sweep, is_elementwise = self._options, self.sweep, self._reference.is_elementwise
        yield from map(self.at, sweep.short())
        yield from self._scalars(self.at(options.modest_point))
        yield from map(self.at, sweep.long())
        yield replace(self._like((9, 257)), repeats=True)
        yield from self._ignored()
        yield from self._elementwise_values() if is_elementwise else self._row_values()
        plain = [self._like(base) for base in FOR_LAYOUTS]
        for scenario in plain:
            yield from self._layouts(
                scenario, [own for own in options.layouts if own not in OFFSETS]
            )
        yield from (self.at(point, SPARSE) for point in past_capped_grids(self._subject, sweep))
        yield from map(self.at, sweep.empty())
        for scenario in plain if "offset" in options.layouts else ():
            yield from self._layouts(scenario, OFFSETS)

    def at(self, point: Point, kind: ValueKind = ORDINARY, number: int = 0) -> Scenario:
        return self.draw(self._space.shapes(point), kind, number, point)

    def scalar_values(self, plain: Scenario) -> Iterator[tuple[int, Array]]:
        """Each scalar's position, with each value that is worth trying there."""
        options = self._options
        for position, domain in enumerate(domains_of(options, plain.point, list(plain.inputs))):
            if position in options.scalars and domain.name not in plain.point and not domain.is_own:
                choices = domain.rule.options(domain.known).tolist() if domain.rule else []
                for number in dict.fromkeys([*SCALAR_VALUES, *choices, *(domain.range or ())]):
                    with suppress(DTypeError):
                        if np.isfinite(number) and domain.allows(
                            x := convert(number, domain.dtype)
                        ):
                            yield position, x

    def _scalars(self, plain: Scenario) -> Iterator[Scenario]:
        varied = replace(plain, values=ValueKind("chosen scalars"))
        yield from (varied.with_input(*pair) for pair in self.scalar_values(plain))
        for number in (0, 1) if len(self._options.scalars) > 1 else ():
            yield self._with_scalars(varied, number)

    def _with_scalars(self, scenario: Scenario, number: int) -> Scenario:
        """All that may be, at that value."""
        for position, x in self.scalar_values(scenario):
            scenario = scenario.with_input(position, x) if x == number else scenario
        return scenario

    def _ignored(self) -> Iterator[Scenario]:
        plain = [self._like(base, number=1) for base in ((4, 6), (5, 35))]
        zeros = [plain[0].with_input(i, x) for i, x in self.scalar_values(plain[0]) if x == 0]
        for scenario in [*plain, *zeros]:
            yield from with_nan_where_ignored(self._subject, scenario)

    def _elementwise_values(self) -> Iterator[Scenario]:
        yield from super()._elementwise_values()
        plain = self._like(FOR_VALUES)
        if next(self.scalar_values(plain), None):  # at 1, they leave ties exact
            yield from self._tables(self._with_scalars(plain, 1), most=1)

    def _row_values(self) -> Iterator[Scenario]:
        options, sweep, kinds = self._options, self.sweep, self._row_kinds()
        masks = [turn for kind in MASKS for turn in kind.turns(options)]
        masks = [kind for kind in masks if self._reference.takes_a_mask(kind.turn)]
        rows = self._row_dimensions()
        for number, kind in enumerate([*masks, *kinds, *self._applying(SMALL)], start=1):
            yield self._with_least_scalars(self.at(sweep.tiny(number), kind, number))
            yield self.at(options.modest_point, kind, number)
            is_brief = bool(kind.turn or kind.others)
            for turn in range(min(len(rows), 1 if is_brief else 3)):
                name = rows[(number + turn) % len(rows)]
                lengths = [sweep.affordable(name, 37 if is_brief else 300, share=1 / 256)]
                lengths += [sweep.affordable(name, 1025, share=1 / 256)] * (
                    not turn and not is_brief
                )
                lengths += [sweep.affordable(name, LONG, share=1 / 64)] * kind.is_wide
                for point in sweep.cheaply_along(name, lengths):
                    yield self.at(point, kind._replace(along=name), number)

    def _with_least_scalars(self, scenario: Scenario) -> Scenario:
        """An epsilon matters most when it is least, and a row is constant or tiny."""
        for position, domain in enumerate(
            domains_of(self._options, scenario.point, list(scenario.inputs))
        ):
            low = domain.range[0] if domain.range else 0
            if position in self._options.scalars and low > 0 and not domain.is_own:
                with suppress(DTypeError):
                    scenario = scenario.with_input(position, convert(low, domain.dtype))
        return scenario

    def _row_dimensions(self) -> list[str]:
        """Those that a result is likely to be gathered along."""
        signature, names = self._space.signature, self._space.names
        lasts = {
            name
            for x in signature.tensors
            for axis in (x.extents or ())[-1:]
            for name in axis.names
        }
        kept = set.intersection(*(set(output.dimensions) for output in signature.outputs))
        return [name for name in names if name in lasts or name not in kept] or names
