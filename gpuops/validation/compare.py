"""Judges a result against its expectation, on the host, element by element."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuops.core.reference import Expectation
from gpuops.core.spec import Shape
from gpuops.core.strides import broadcast_index
from gpuops.errors import ValidationError
from gpuops.numerics.dtypes import Array, bits, is_float, widen
from gpuops.validation.wording import show_error, show_index, show_value

_CHUNK = 1 << 16  # keeps the temporaries small, and in the cache


class Worst(NamedTuple):
    """The wrong element that is furthest past its limit, or else the right one nearest to it."""

    is_wrong: bool
    share: float  # of the limit; infinite for any error where the limit is 0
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
        expected, actual = (each[index] for each in (self.expectation.values, self.actual))
        limit = show_error(self.worst.limit, self.worst.unit)
        rows = [
            *(
                (input_name + show_index(at), show_value(inputs[input_name][at]))
                for input_name, at in self.sources(index, inputs, inputs_at).items()
            ),
            ("expected", show_value(expected)),
            ("actual", show_value(actual)),
            ("error", self._describe_error(expected, actual)),
            ("limit", limit + (f" ({tolerance.reason})" if tolerance.reason else "")),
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
        shapes = [each.shape for each in inputs.values()]
        if inputs_at:
            return dict(zip(inputs, inputs_at(index, *shapes), strict=True))
        found = (_likely_source(index, self.actual.shape, each) for each in shapes)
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
    expected, tolerance, bound, *_ = expectation
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise ValidationError(
            f"the result is {actual.dtype} of shape {actual.shape}, "
            f"but {expected.dtype} of shape {expected.shape} was expected"
        )
    results, answers = actual.reshape(-1), expected.reshape(-1)
    wrong = unwritten = 0
    worst: Worst | None = None
    for start in range(0, actual.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        differs = bits(results[part]) != bits(answers[part])
        # Most elements have the very bits expected. One is enough to report the limit.
        chosen = start + (np.flatnonzero(differs) if differs.any() else np.zeros(1, np.intp))
        got, wanted = results[chosen], answers[chosen]
        error, limit, unit = tolerance.measure(
            got, wanted, None if bound is None else bound.flat[chosen]
        )
        error = np.where(expectation.excuses(got, chosen), 0, error)

        is_wrong, untouched = ~(error <= limit), np.zeros(chosen.size, bool)
        if poison is not None and differs.any():
            # No arithmetic gives a float's poison, so it is wrong even where a NaN is expected.
            untouched = (bits(got) == poison.flat[chosen]) & (is_wrong | is_float(got.dtype))
            is_wrong |= untouched
        wrong, unwritten = wrong + int(is_wrong.sum()), unwritten + int(untouched.sum())

        with np.errstate(all="ignore"):
            share = np.where(error == 0, 0, error / limit)
        at = _highest(is_wrong, share, error)
        found = Worst(
            is_wrong=bool(is_wrong[at]),
            share=float(share[at]),
            error=float(error[at]),
            limit=float(limit[at]),
            unit=unit,
            position=int(chosen[at]),
            is_unwritten=bool(untouched[at]),
        )
        if worst is None or found[:3] > worst[:3]:
            worst = found
    return Comparison(actual, expectation, wrong, unwritten, worst)


def _highest(*keys: Array) -> int:
    """The first position with the highest keys, each breaking the ties of the one before."""
    tied = np.arange(keys[0].size)
    for key in keys:
        tied = tied[key[tied] == key[tied].max()]
    return int(tied[0])


def _likely_source(index: Shape, output: Shape, shape: Shape) -> Shape:
    """The element under broadcasting, the row of a reduction, or else the whole input."""
    pairs = zip(reversed(shape), reversed(output), strict=False)
    if len(shape) <= len(output) and all(own in (1, extent) for own, extent in pairs):
        return broadcast_index(index, shape)
    return index if shape[: len(output)] == output else ()
