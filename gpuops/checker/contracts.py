"""Names the condition under which a kernel fails, from the sizes and scalars at which it passes."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpuops.checker.cost import MAX_INSTRUCTIONS
from gpuops.checker.scenario import Scenario, admit
from gpuops.checker.signature_scenarios import SignatureScenarios
from gpuops.checker.subject import Subject
from gpuops.checker.sweep import Sweep
from gpuops.errors import UsageError
from gpuops.harness.formatting import show_digits
from gpuops.harness.shapes import Point
from gpuops.numerics.dtypes import Array, is_float, widen

_ANCHORS = (2, 8, 32, 64, 128, 256, 1024)
_LENGTHS = (*range(1, 10), 12, 16, 17, 24, 32, 33, 48, 64, 96, 128, 129, 192, 256)
_EDGES = (512, 1024, 2048, 4096, 8192, 32767, 65535)
_MAX_WORK, _MAX_SIZE, _CONFIRMATIONS = 1 << 21, 1 << 14, 12


class Clause(NamedTuple):
    condition: str  # under which the kernel is right
    breach: str  # the opposite, in words
    holds: Callable[[Any], bool]
    equates: frozenset[str] = frozenset()


class _TooCostly(Exception):
    pass


class ContractFinder:
    def __init__(
        self, subject: Subject, scenarios: SignatureScenarios, passes: Callable[[Scenario], bool]
    ) -> None:
        assert subject.options.sized
        self._subject, self._scenarios, self._passes = subject, scenarios, passes
        self._space, self._verdicts = subject.options.sized, dict[object, bool]()
        self._last = subject.spent + 2 * MAX_INSTRUCTIONS

    def find(self, smallest: Scenario) -> list[Clause]:
        """Conditions that this case breaks, and under which every case that was tried passed."""
        try:
            return self._of_dimensions(smallest.point) or self._of_scalars(smallest)
        except _TooCostly:
            return []

    def _of_scalars(self, smallest: Scenario) -> list[Clause]:
        options, modest = (
            self._subject.options,
            self._scenarios.at(self._subject.options.modest_point),
        )
        tried = list(self._scenarios.scalar_values(smallest))
        for position in dict(tried):
            own, verdicts = smallest.inputs[position], {}
            for x in (x for place, x in tried if place == position):
                cases = (
                    admit(options, case.with_input(position, x)) for case in (smallest, modest)
                )
                verdicts[_number(x)] = all(map(self._passes, cases))
            verdicts[failing := _number(own)] = False
            if clause := _best(_scalar_clauses(options.names[position], failing), verdicts):
                is_zero = clause.holds(0) and not any(map(clause.holds, (-1, 1, 0.5)))
                zeroed = modest.with_input(position, np.zeros_like(own))
                return [] if is_zero and self._does_nothing(zeroed) else [clause]
        return []

    def _does_nothing(self, scenario: Scenario) -> bool:
        """A factor of 0 hides any bug, and is nobody's contract."""
        given = list(map(widen, scenario.inputs))
        results = self._subject.reference.attempt(scenario.inputs) or ()
        return any(not y.any() or any(np.array_equal(y, x) for x in given) for y in results)

    def _of_dimensions(self, failing: Point) -> list[Clause]:
        if self._is_right_at(failing):  # so its values are the cause
            return []
        for name in (name for name, extent in failing.items() if not extent):
            positive = [Clause(f"{name} > 0", f"{name} is 0", bool)]
            return positive * self._is_confirmed(positive, failing)
        sweep, seen = self._scenarios.sweep, []
        for length in _ANCHORS:
            anchor = sweep.within(dict.fromkeys(failing, length), _MAX_WORK)
            if (
                anchor in seen
                or not self._is_cheap(anchor, failing)
                or not self._is_right_at(anchor)
            ):
                continue
            seen.append(anchor)
            anchor = self._lessened(anchor)
            found = {name: self._of_one(name, anchor, failing) for name in failing}
            for name, clause in found.items():  # one equation says it all for its two dimensions
                found |= dict.fromkeys(clause.equates - {name}) if clause else {}
            clauses = list(filter(None, found.values()))
            if clauses and self._is_confirmed(clauses, failing):
                return clauses
        return next((c for c in self._of_products() if seen and self._is_confirmed(c, failing)), [])

    def _lessened(self, anchor: Point) -> Point:
        """It is about to be run many times."""
        for name in anchor:
            for length in (length for length in (8, 16, 32, 64) if length < anchor[name]):
                if self._space.holds(less := {**anchor, name: length}) and self._is_right_at(less):
                    anchor = less
                    break
        return anchor

    def _of_products(self) -> Iterator[list[Clause]]:
        """A kernel with no bounds check needs whole blocks or vectors of all its elements."""
        tensors = self._space.signature.tensors
        for product in dict.fromkeys(" * ".join(x.dimensions) for x in tensors if x.dimensions[1:]):
            for step in (1 << power for power in range(1, 11)):
                yield [
                    Clause(f"{product} % {step} == 0", f"{product} is no multiple of {step}", bool)
                ]

    def _of_one(self, name: str, anchor: Point, failing: Point) -> Clause | None:
        """Varies that dimension alone."""
        own, base, verdicts = failing[name], anchor[name], dict[float, bool]()
        below = [edge for edge in _EDGES if edge < own][-1:]
        near = [own - 1, own, 2 * own] if own < 2048 else [own]
        for length in sorted({*_LENGTHS, base, 2 * base, 3 * base, *below, *near} - {0}):
            point = {**anchor, name: length}
            if self._is_cheap(point, failing) and self._space.holds(point):
                verdicts[length] = self._is_right_at(point)
        if all(verdicts.values()):
            return None
        # A relation is the cause if moving both dimensions mends what moving one breaks.
        wrong = min(
            (n for n, ok in verdicts.items() if not ok), key=lambda n: (n < base, abs(n - base))
        )
        relations: list[Clause] = []
        for other in (other for other in anchor if other != name):
            both = {**anchor, name: int(wrong), other: int(wrong)}
            if (
                self._is_cheap(both, failing)
                and self._space.holds(both)
                and self._is_right_at(both)
            ):
                relations += _relations(name, other, anchor[other])
        return _best([*relations, *_size_clauses(name, verdicts)], verdicts)

    def _is_confirmed(self, clauses: list[Clause], failing: Point) -> bool:
        with suppress(UsageError):  # nothing may meet them
            options = self._subject.options.narrowed(*(clause.condition for clause in clauses))
            assert options.sized
            narrowed = self._subject.with_options(space=options.sized)
            points = {tuple(p.items()): p for p in Sweep(narrowed, self._scenarios.at).together()}
            tried = islice(reversed(points.values()), _CONFIRMATIONS)
            return not options.sized.holds(failing, may_be_empty=True) and all(
                map(self._is_right_at, tried)
            )
        return False

    def _is_cheap(self, point: Point, failing: Point) -> bool:
        space = self._space
        is_small = max(space.sizes(point)) <= 3 * max(_MAX_SIZE, *space.sizes(failing))
        return is_small and space.work(point) <= 3 * max(_MAX_WORK, space.work(failing))

    def _is_right_at(self, point: Point) -> bool:
        if (key := tuple(point.items())) not in self._verdicts:
            if self._subject.spent > self._last:
                raise _TooCostly
            self._verdicts[key] = self._passes(self._scenarios.at(point))
        return self._verdicts[key]


def describe(clauses: list[Clause], spelled: str) -> str:
    breaches = " or ".join(clause.breach for clause in clauses)
    return f"It fails only when {breaches}; if that is its contract, give {spelled}."


def _number(scalar: Array) -> float:
    """With the fewest digits that tell it apart in its dtype."""
    return float(show_digits(scalar) if is_float(scalar.dtype) else scalar.item())


def _best(clauses: Iterable[Clause], verdicts: dict[float, bool]) -> Clause | None:
    """The first that admits most of the passing values, and no failing one."""
    admitted = {
        clause: [ok for value, ok in verdicts.items() if clause.holds(value)] for clause in clauses
    }
    sound = [clause for clause, found in admitted.items() if found and all(found)]
    best = max(sound, key=lambda clause: len(admitted[clause]), default=None)
    return best if best and 2 * len(admitted[best]) > sum(verdicts.values()) else None


def _size_clauses(name: str, verdicts: dict[float, bool]) -> Iterator[Clause]:
    passing = [int(length) for length, ok in verdicts.items() if ok]
    failing = [int(length) for length, ok in verdicts.items() if not ok]
    if len(passing) == 1:
        yield Clause(f"{name} == {passing[0]}", f"{name} is not {passing[0]}", passing[0].__eq__)
        return
    for step in sorted({2, 4, 8, 16, 32, 64, 128, 256, math.gcd(*passing)} - {0, 1}):
        breach = f"{name} is odd" if step == 2 else f"{name} is no multiple of {step}"
        yield Clause(f"{name} % {step} == 0", breach, lambda n, step=step: n % step == 0)  # type: ignore[misc]
    if most := max((length for length in passing if length < min(failing)), default=0):
        yield Clause(f"{name} <= {most}", f"{name} > {most}", most.__ge__)
    if least := min((length for length in passing if length > max(failing)), default=0):
        yield Clause(f"{name} >= {least}", f"{name} < {least}", least.__le__)
    condition, breach = f"{name} & ({name} - 1) == 0", f"{name} is no power of two"
    yield Clause(condition, breach, lambda n: int(n).bit_count() == 1)


def _relations(name: str, other: str, extent: int) -> Iterator[Clause]:
    yield Clause(
        f"{name} == {other}",
        f"{name} differs from {other}",
        extent.__eq__,
        frozenset([name, other]),
    )
    yield Clause(f"{name} <= {other}", f"{name} > {other}", extent.__ge__)
    yield Clause(f"{name} >= {other}", f"{name} < {other}", extent.__le__)
    yield Clause(
        f"{name} % {other} == 0", f"{name} is no multiple of {other}", lambda n: n % extent == 0
    )


def _scalar_clauses(name: str, failing: float) -> Iterator[Clause]:
    for value in (0.0, 1.0):
        yield Clause(f"{name} == {value:g}", f"{name} is not {value:g}", value.__eq__)
    yield Clause(f"{name} >= 0", f"{name} < 0", (0.0).__le__)
    yield Clause(f"{name} > 0", f"{name} <= 0", (0.0).__lt__)
    if failing in (0, 1):  # any other value is one of many
        yield Clause(f"{name} != {failing:g}", f"{name} is {failing:g}", failing.__ne__)
