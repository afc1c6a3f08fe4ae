"""Judges a result against its expectation, on the host, element by element."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuops.core.spec import Shape
from gpuops.core.strides import broadcast_index
from gpuops.errors import ValidationError
from gpuops.harness.formatting import show_error, show_index, show_value
from gpuops.numerics.dtypes import CHUNK, Array, bits, is_float, is_float8, widen
from gpuops.numerics.reference import Expectation
from gpuops.numerics.tolerance import Errors
from gpuops.numerics.ulp import small_ulp_distance

_NOWHERE = np.zeros(0, np.intp)


class Worst(NamedTuple):
    """The element furthest past its tolerance, or if all are right, the nearest to it."""

    is_wrong: bool
    share: float  # of the tolerance; infinite for any error where the tolerance is 0
    error: float
    limit: float
    unit: str
    position: int
    is_unwritten: bool


@dataclass(frozen=True)
class Comparison:
    actual: Array
    expectation: Expectation
    wrong: int
    unwritten: int
    worst: Worst | None  # None for an empty result

    @property
    def ok(self) -> bool:
        excused = self.expectation.tolerance.mismatches * self.actual.size
        return self.wrong <= excused and not self.unwritten

    def explain(
        self,
        name: str,
        inputs: Mapping[str, Array],
        inputs_at: Callable[..., Sequence[Shape]] | None = None,
    ) -> str:
        assert self.worst
        tolerance = self.expectation.tolerance
        index = tuple(map(int, np.unravel_index(self.worst.position, self.actual.shape)))
        expected, actual = (values[index] for values in (self.expectation.values, self.actual))
        limit = show_error(self.worst.limit, self.worst.unit)
        rows = [
            *(
                (input_name + show_index(at), show_value(inputs[input_name][at]))
                for input_name, at in self.sources(index, inputs, inputs_at).items()
            ),
            ("expected", show_value(expected)),
            ("actual", show_value(actual)),
            ("error", self._describe_error(expected, actual)),
            ("tolerance", limit + (f" ({tolerance.reason})" if tolerance.reason else "")),
        ]
        never = f", of which {self.unwritten:,} were never written" if self.unwritten else ""
        width = max(len(label) for label, _ in rows)
        return "\n".join(
            [
                f"{self.wrong:,} of {self.actual.size:,} elements are wrong{never}. "
                f"The worst is {name}{show_index(index)}:",
                *(f"  {label:{width}}  {text}" for label, text in rows),
            ]
        )

    def sources(
        self,
        index: Shape,
        inputs: Mapping[str, Array],
        inputs_at: Callable[..., Sequence[Shape]] | None,
    ) -> dict[str, Shape]:
        """Where in each input the result's element at `index` comes from."""
        shapes = [x.shape for x in inputs.values()]
        if inputs_at:
            return dict(zip(inputs, inputs_at(index, *shapes), strict=True))
        found = (_likely_source(index, self.actual.shape, shape) for shape in shapes)
        return dict(zip(inputs, found, strict=True))

    def _describe_error(self, expected: Array, actual: Array) -> str:
        assert self.worst
        if self.worst.is_unwritten:
            return "never written: it still holds the poison"
        if math.isfinite(self.worst.error):
            return show_error(self.worst.error, self.worst.unit)
        values = np.array([widen(expected), widen(actual)])
        if np.isnan(values).all():
            return "the NaN's bits differ"
        if np.isnan(values).any():
            return "NaN matches only NaN"
        if np.isinf(values).any():
            return "an infinity matches only itself"
        return "past the largest float" if values.any() else "the sign of zero differs"


def compare(actual: Array, expectation: Expectation, poison: Array | None = None) -> Comparison:
    """`poison` holds the bits that the output started with."""
    expected = expectation.values
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise ValidationError(
            f"the result is {actual.dtype} of shape {actual.shape}, "
            f"but {expected.dtype} of shape {expected.shape} was expected"
        )
    results, answers = actual.reshape(-1), expected.reshape(-1)
    wrong = unwritten = 0
    worst: Worst | None = None
    for start in range(0, actual.size, CHUNK):
        part = slice(start, start + CHUNK)
        nearest, doubtful = _screen(results[part], answers[part], expectation, start)
        found = [nearest] if nearest else []
        # Where no element differs and tolerances vary, the first stands for them all.
        if doubtful.size or not (nearest or worst):
            chosen = start + (doubtful if doubtful.size else np.zeros(1, np.intp))
            poisoned = poison if doubtful.size else None
            judged = _judge(results[chosen], answers[chosen], chosen, expectation, poisoned)
            wrong, unwritten = wrong + judged[0], unwritten + judged[1]
            found = sorted([*found, judged[2]], key=lambda element: element.position)
        for element in found:
            if worst is None or element[:3] > worst[:3]:
                worst = element
    return Comparison(actual, expectation, wrong, unwritten, worst)


def past_tolerance(actual: Array, expectation: Expectation) -> Array:
    """Which elements are further off than the expectation allows."""
    results, answers = actual.reshape(-1), expectation.values.reshape(-1)
    past = np.zeros(actual.size, bool)
    for start in range(0, actual.size, CHUNK):
        part = slice(start, start + CHUNK)
        if (chosen := start + _screen(results[part], answers[part], expectation, start)[1]).size:
            error, limit, _ = _errors(results[chosen], answers[chosen], chosen, expectation)
            past[chosen] = ~(error <= limit)
    return past.reshape(actual.shape)


def _screen(
    actual: Array, expected: Array, expectation: Expectation, start: int
) -> tuple[Worst | None, Array]:
    """Settles by their bits the elements that are plainly right. Gives the one of them that is
    nearest to a fixed tolerance, and the positions of all the others."""
    tolerance, got, wanted = expectation.tolerance, bits(actual), bits(expected)
    differs, floats = got != wanted, is_float(actual.dtype)
    if floats and (tolerance.rtol or tolerance.atol or expectation.bound is not None):
        return None, np.flatnonzero(differs)
    limit, unit = (float(tolerance.ulp), "ULP") if floats else (float(tolerance.atol), "")
    if not np.count_nonzero(differs):
        return Worst(False, 0.0, 0.0, limit, unit, start, False), _NOWHERE
    if not (floats and limit >= 1 and expectation.is_open is None):
        return None, np.flatnonzero(differs)
    steps = small_ulp_distance(actual, expected, int(limit))
    at = int(steps.argmax())
    error = float(steps[at])
    nearest = Worst(False, error / limit, error, limit, unit, start + at, False)
    return nearest if error else None, np.flatnonzero(differs & (steps == 0))


def _judge(
    got: Array, wanted: Array, positions: Array, expectation: Expectation, poison: Array | None
) -> tuple[int, int, Worst]:
    """Counts the wrong and the unwritten among the elements at these flat positions."""
    error, limit, unit = _errors(got, wanted, positions, expectation)
    is_wrong, untouched = ~(error <= limit), np.zeros(positions.size, bool)
    if poison is not None:
        # No arithmetic gives a wider float's poison, so it is wrong even where a NaN is expected.
        is_reserved = is_float(got.dtype) and not is_float8(got.dtype)
        untouched = (bits(got) == _take(poison, positions)) & (is_wrong | is_reserved)
        is_wrong |= untouched
    with np.errstate(all="ignore"):
        share = np.where(error == 0, 0, error / limit)
    at = _highest(is_wrong, share, error)
    worst = Worst(
        is_wrong=bool(is_wrong[at]),
        share=float(share[at]),
        error=float(error[at]),
        limit=float(limit[at]),
        unit=unit,
        position=int(positions[at]),
        is_unwritten=bool(untouched[at]),
    )
    return int(np.count_nonzero(is_wrong)), int(np.count_nonzero(untouched)), worst


def _errors(got: Array, wanted: Array, positions: Array, expectation: Expectation) -> Errors:
    bound = None if expectation.bound is None else _take(expectation.bound, positions)
    error, limit, unit = expectation.tolerance.measure(got, wanted, bound)
    return Errors(np.where(expectation.excuses(got, positions), 0, error), limit, unit)


def _take(values: Array, positions: Array) -> Array:
    """`flat` is slow, but does not copy an array that is not contiguous."""
    return (values.reshape(-1) if values.flags.c_contiguous else values.flat)[positions]


def _highest(*keys: Array) -> int:
    """The first position with the highest keys, each breaking the ties of the one before."""
    tied = np.flatnonzero(keys[0] == keys[0].max())
    for key in keys[1:]:
        if tied.size > 1:
            rest = key[tied]
            tied = tied[rest == rest.max()]
    return int(tied[0])


def _likely_source(index: Shape, output: Shape, shape: Shape) -> Shape:
    """The element under broadcasting, the row of a reduction, or else the whole input."""
    pairs = zip(reversed(shape), reversed(output), strict=False)
    if len(shape) <= len(output) and all(own in (1, extent) for own, extent in pairs):
        return broadcast_index(index, shape)
    return index if shape[: len(output)] == output else ()
