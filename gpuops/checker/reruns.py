"""Chooses the few scenarios that also run as a GPU might: less exactly, or in another order."""

import math
from collections.abc import Container, Hashable, Iterator
from dataclasses import replace

from gpuops.checker.cost import MAX_INSTRUCTIONS
from gpuops.checker.scenario import Scenario
from gpuops.checker.scenarios import Scenarios
from gpuops.checker.signature_scenarios import SignatureScenarios
from gpuops.checker.subject import Subject
from gpuops.checker.symptoms import APPROXIMATE, BLOCK_ORDER, ORDER
from gpuops.checker.values import CROWDING, ORDINARY, SPARSE
from gpuops.emulator.options import Schedule
from gpuops.harness.shapes import element_count

_GROWTH = 4  # of a dimension, from one such scenario to the next
_MAX_RERUN = 1 << 19  # elements
_REVERSED = Schedule("reversed", "reversed", "reversed")
_PAST_FULL, _MAX_ELEMENTS = 1.25, 1 << 25
_UNREACHED = (
    "Its blocks wait for earlier ones, and a case that fills the GPU with them costs too much."
)


class Reruns:
    """Yields the scenarios, with the reruns among them. Each must run before the next is taken."""

    def __init__(
        self, subject: Subject, scenarios: Scenarios, seed: int, muted: Container[Hashable]
    ) -> None:
        self._subject, self._options, self._kernels = subject, subject.options, subject.kernels
        self._scenarios, self._seed, self._muted = scenarios, seed, muted
        self._longest: dict[Hashable, int] = {}
        self._budgets = {APPROXIMATE: MAX_INSTRUCTIONS / 8, ORDER: MAX_INSTRUCTIONS / 8}
        self._blocks_wait = False  # for earlier ones, which makes any other order slow
        self.unreached = ""

    def __iter__(self) -> Iterator[Scenario]:
        subject = self._subject
        for scenario in self._scenarios:
            is_plain = subject.device.is_cpu and self._is_plain(scenario)
            moves, before = is_plain and self._is_worth_moving(scenario), subject.spent
            yield replace(scenario, moves_approximations=True) if moves else scenario
            self._budgets[APPROXIMATE] -= (subject.spent - before) * moves
            if subject.device.is_cpu and scenario.repeats:
                yield from self._reordered(replace(scenario, repeats=False))
            elif is_plain and self._kernels.communicate and self._is_due(ORDER, scenario):
                yield from self._reordered(scenario)

    def _is_plain(self, scenario: Scenario) -> bool:
        values = scenario.values
        is_laid_out = scenario.layout != "contiguous" or scenario.in_place is not None
        is_special = scenario.repeats or values.looks_for or values.is_extreme or values == SPARSE
        return not (is_laid_out or is_special or scenario.is_empty(self._options))

    def _is_worth_moving(self, scenario: Scenario) -> bool:
        is_open = APPROXIMATE not in self._options.waived and APPROXIMATE not in self._muted
        return (
            is_open and bool(self._kernels.approximations) and self._is_due(APPROXIMATE, scenario)
        )

    def _is_due(self, purpose: str, scenario: Scenario) -> bool:
        """Once for each kind of data and choice of scalars, and as a dimension grows."""
        values, options = scenario.values, self._options
        sizes: dict[Hashable, int]
        if math.prod(scenario.shape) > _MAX_RERUN:
            return False
        if values == ORDINARY:
            extents = _extents(scenario).items()
            sizes = {(purpose, name): n for name, n in extents if self._budgets[purpose] > 0}
        elif purpose == ORDER and max(scenario.shape, default=0) < 32:  # no warp would be full
            return False
        else:
            varied = [i for i in options.scalars if options.names[i] not in scenario.point]
            scalars = [scenario.inputs[i].tobytes() for i in varied if not values.floats]
            sizes = {(purpose, values.words, values.floats, values.turn, *scalars): 1}
        grown = {key: n for key, n in sizes.items() if n >= _GROWTH * self._longest.get(key, 0)}
        self._longest.update(grown)
        return bool(grown)

    def _reordered(self, scenario: Scenario) -> Iterator[Scenario]:
        self._seed += 1
        shuffled, in_order = Schedule(*[self._seed] * 3), self._kernels.latest.crowding
        for schedule in [_REVERSED, *[shuffled] * (scenario.values == ORDINARY)]:
            if ORDER in self._muted:
                return
            before = self._subject.spent
            blocks = "forward" if self._blocks_wait else schedule.blocks
            yield replace(scenario, schedule=schedule._replace(blocks=blocks))
            self._budgets[ORDER] -= self._subject.spent - before
            if blocks == "reversed" and (crowding := self._kernels.latest.crowding) > in_order:
                self._blocks_wait = True
                if BLOCK_ORDER not in self._muted:
                    yield from self._filling_the_gpu(scenario, crowding)

    def _filling_the_gpu(self, small: Scenario, crowding: float) -> Iterator[Scenario]:
        """Blocks have waited for others that started later. Enough of them leave those no room."""
        extents = _extents(small)
        for dimension in sorted(extents, key=extents.__getitem__, reverse=True):
            if not (larger := self._grown(small, dimension, _GROWTH)):
                continue
            yield from _both_ways(larger)
            if (share := self._kernels.latest.crowding) > crowding:
                if share < 1 and (full := self._grown(larger, dimension, _PAST_FULL / share)):
                    yield from _both_ways(full)
                return

    def _grown(self, small: Scenario, dimension: str | int, factor: float) -> Scenario | None:
        """With that dimension grown, as far as it may."""
        scenarios, length = self._scenarios, math.ceil(_extents(small)[dimension] * factor)
        point, is_affordable = small.point, True
        if isinstance(dimension, str):
            assert isinstance(scenarios, SignatureScenarios)
            assert self._options.sized
            point = self._options.sized.nearest({**point, dimension: length}, dimension) or point
            cases = [self._options.sized.shapes(point)]
            is_affordable = point[dimension] <= 16 * scenarios.sweep.reach(dimension)
        else:
            base = (*small.shape[:dimension], length, *small.shape[dimension + 1 :])
            cases = self._options.space.like(base)
        if not cases or element_count(cases[0]) <= math.prod(small.shape):
            return None
        if not is_affordable or element_count(cases[0]) > _MAX_ELEMENTS:
            self.unreached = _UNREACHED
            return None
        return scenarios.draw(cases[0], CROWDING, point=point)


def _both_ways(scenario: Scenario) -> list[Scenario]:
    return [scenario, replace(scenario, schedule=Schedule(blocks="reversed"))]


def _extents(scenario: Scenario) -> dict[str | int, int]:
    """By the names of a signature's dimensions, or else by the axes of the largest input."""
    return dict(scenario.point.items() or enumerate(scenario.shape))
