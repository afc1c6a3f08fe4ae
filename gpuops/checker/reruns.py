"""Chooses the few scenarios that also run as a GPU might run them."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from gpuops.checker.cost import MAX_INSTRUCTIONS
from gpuops.checker.scenario import Scenario
from gpuops.checker.subject import Subject
from gpuops.checker.symptoms import APPROXIMATE
from gpuops.checker.values import ORDINARY, SPARSE

_GROWTH = 4  # of a dimension, from one such scenario to the next


class Reruns:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._options = subject, subject.options
        self._longest: dict[Hashable, int] = {}
        self._spent_moving = 0.0

    def among(self, scenarios: Iterable[Scenario]) -> Iterator[Scenario]:
        """Each must have run before the next is asked for."""
        subject = self._subject
        for scenario in scenarios:
            moves, before = self._is_worth_moving(scenario), subject.spent
            yield replace(scenario, moves_approximations=True) if moves else scenario
            self._spent_moving += (subject.spent - before) * moves

    def _is_worth_moving(self, scenario: Scenario) -> bool:
        """Each kind of data and each choice of scalars is, and then a dimension as it grows."""
        subject, options, values = self._subject, self._options, scenario.values
        if not (subject.device.is_cpu and subject.kernels.approximations):
            return False
        if APPROXIMATE in options.waived or not self._is_plain(scenario) or values.is_extreme:
            return False
        if values == ORDINARY:
            is_affordable = self._spent_moving < MAX_INSTRUCTIONS / 8
            return is_affordable and self._has_grown(APPROXIMATE, scenario)
        varied = [i for i in options.scalars if options.names[i] not in scenario.point]
        scalars = [scenario.inputs[i].tobytes() for i in varied] if not values.floats else []
        return self._is_new((values.words, values.floats, values.turn, *scalars))

    def _is_plain(self, scenario: Scenario) -> bool:
        is_laid_out = scenario.layout != "contiguous" or scenario.in_place is not None
        is_special = scenario.repeats or scenario.values.looks_for or scenario.values == SPARSE
        return not (is_laid_out or is_special or scenario.is_empty(self._options))

    def _is_new(self, key: Hashable) -> bool:
        is_new, self._longest[key] = key not in self._longest, 1
        return is_new

    def _has_grown(self, purpose: str, scenario: Scenario) -> bool:
        extents = scenario.point.items() or enumerate(scenario.shape)
        grown: dict[Hashable, int] = {
            (purpose, name): extent
            for name, extent in extents
            if extent >= _GROWTH * self._longest.get((purpose, name), 0)
        }
        self._longest.update(grown)
        return bool(grown)
