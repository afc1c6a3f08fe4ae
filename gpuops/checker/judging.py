"""Sorts the wrong elements of a result by the way in which they are wrong."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gpuops.checker.conditioning import accumulation_bounds, cancellation_bound
from gpuops.checker.options import CheckOptions
from gpuops.checker.reference import Reference, is_selected
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.harness.compare import compare, past_tolerance
from gpuops.harness.run import output_names
from gpuops.harness.vacuity import asks_for_a_number
from gpuops.numerics.dtypes import Array, bits, compute_dtype, convert, float_info, is_float, widen
from gpuops.numerics.reference import Expectation

# The kinds of symptom that wrong values give.
WRONG_VALUE, NOT_FINITE, ZERO_SIGN = "wrong-value", "not-finite", "zero-sign"
UNDERFLOW, CANCELLATION = "underflow", "cancellation"

_NEAR_UNDERFLOW = 256  # smallest normals; a factor that underflows takes a larger result with it
_SUMS = "the default: 4 ULP, and what rounding the terms of a sum can do"


@dataclass
class Judge:
    """Of one output of one launch."""

    _options: CheckOptions
    _reference: Reference
    _scenario: Scenario
    _position: int  # among the outputs
    _actual: Array
    _exact: Array
    _expected: Array
    _poison: Array | None = None

    def __post_init__(self) -> None:
        options, reference = self._options, self._reference
        self.name = output_names(len(reference.dtypes))[self._position]
        keeps_sign = reference.is_elementwise and "signed_zero" not in options.waived
        tolerance = replace(options.tolerance, signed_zero=keeps_sign, mismatches=0)
        self._expectation = Expectation(self._expected, tolerance, unrounded=self._exact)
        self._selects = options.has_default_tolerance and reference.selects[self._position]

    def symptoms(self) -> Iterator[Symptom]:
        options = self._options
        first = self._exactly if self._selects else self._expectation
        comparison = compare(self._actual, first, self._poison)
        if comparison.unwritten:
            assert self._poison is not None
            yield self._symptom("unwritten", bits(self._actual) == self._poison)
        elif not comparison.ok:
            with np.errstate(all="ignore"):
                found = self._sort()
            # Rounded up, or else a small case would have no quota at all.
            quota = math.ceil(options.tolerance.mismatches * self._actual.size)
            if sum(mask.sum() for mask in found.values()) > quota:
                yield from (self._symptom(*pair) for pair in found.items() if pair[1].any())

    @property
    def asks_for_a_number(self) -> bool:
        is_waived = self._waived() if is_float(self._actual.dtype) else None
        return asks_for_a_number(self._expectation._replace(is_open=is_waived))

    @property
    def _exactly(self) -> Expectation:
        reason = "the reference only selects among its inputs"
        tolerance = replace(self._expectation.tolerance, ulp=0, reason=reason)
        return Expectation(self._expected, tolerance)

    def measurable(self) -> tuple[Array, Array]:
        """The actual and expected values that the caller's own tolerance would have to cover."""
        actual, expected = self._actual, self._expected
        if not is_float(actual.dtype):
            return actual, expected
        with np.errstate(all="ignore"):
            kept = np.isfinite(widen(actual)) & np.isfinite(widen(expected))
            kept &= ~self._waived() & ~self._underflows()
        return actual[kept], expected[kept]

    def _sort(self) -> dict[str, Array]:
        reference, inputs = self._reference, self._scenario.inputs
        if not is_float(self._actual.dtype):
            return {WRONG_VALUE: self._past_tolerance()}
        wrong, uses_default = ~self._waived(), self._options.has_default_tolerance
        is_exact = (
            self._selects and is_selected(self._exact[np.isfinite(self._exact)], inputs).all()
        )
        if is_exact:
            self._expectation = self._exactly
        if is_exact or reference.is_elementwise or not uses_default:
            wrong &= self._past_tolerance()
        else:
            wrong &= self._past_accumulation_bound()
        if not wrong.any():
            return {}
        if self._actual.dtype == np.float64:
            wrong &= ~self._is_right_in_long_double()

        got, wanted = widen(self._actual), widen(self._expected)
        found = {NOT_FINITE: wrong & ~(np.isfinite(got) & np.isfinite(wanted))}
        # A result that only rounds to zero may be on either side of it.
        found[ZERO_SIGN] = wrong & (got == wanted) & (self._exact == 0)
        wrong &= ~found[NOT_FINITE] & (got != wanted)
        if found[ZERO_SIGN].any() and reference.orders_zeros:
            for x in inputs:
                found[ZERO_SIGN] = found[ZERO_SIGN] & (widen(x) != 0)
        found[UNDERFLOW] = wrong & self._underflows()
        wrong &= ~found[UNDERFLOW]
        if wrong.any() and uses_default and not is_exact:
            bound = cancellation_bound(reference, inputs, self._position, self._exact)
            found[CANCELLATION] = wrong & ~self._past_tolerance(bound)
            wrong &= ~found[CANCELLATION]
        return {WRONG_VALUE: wrong, **found}

    def _past_accumulation_bound(self) -> Array:
        scenario = self._scenario
        tolerance = replace(self._expectation.tolerance, reason=_SUMS)
        for bound, is_open in accumulation_bounds(
            self._reference, scenario.inputs, self._position, self._exact, scenario.values.is_biased
        ):
            self._expectation = self._expectation._replace(tolerance=tolerance, bound=bound)
            if not (past := np.asarray(self._past_tolerance() & ~is_open)).any():
                break
        return past

    def _is_right_in_long_double(self) -> Array:
        """A float64 kernel may be better than a float64 reference, as a fused multiply-add is."""
        better = self._reference.attempt(self._scenario.inputs, np.longdouble)
        if better is None or better[self._position].shape != self._actual.shape:
            return np.zeros(self._actual.shape, bool)
        wanted = convert(better[self._position], self._actual.dtype).reshape(-1)
        error, limit, _ = self._expectation.tolerance.measure(self._actual.reshape(-1), wanted)
        return np.asarray(error <= limit).reshape(self._actual.shape)

    def _past_tolerance(self, bound: Array | None = None) -> Array:
        expectation = self._expectation
        return past_tolerance(
            self._actual, expectation if bound is None else expectation._replace(bound=bound)
        )

    def _waived(self) -> Array:
        """A waived class is not asked of the results either."""
        waived, wanted = self._options.waived, widen(self._expected)
        found = np.isnan(wanted) & ("nan" in waived)
        has_overflowed = np.isfinite(self._exact) & ("extremes" in waived)
        found |= np.isinf(wanted) & (has_overflowed | ("infinity" in waived))
        if self._options.flushes(dtype := self._actual.dtype):
            tiny = np.maximum(np.abs(wanted), np.abs(widen(self._actual)))
            found |= self._underflows() | (tiny < float(float_info(dtype).smallest_normal))
        return np.asarray(found)

    def _underflows(self) -> Array:
        """Where a result near the subnormals is lost, though no input is near them."""
        actual, expected = self._actual, self._expected
        edge = _NEAR_UNDERFLOW * float(float_info(compute_dtype(actual.dtype)).smallest_normal)
        found = np.maximum(np.abs(widen(actual)), np.abs(widen(expected))) < edge
        floats = [widen(x) for x in self._scenario.inputs if is_float(x.dtype)]
        if self._reference.is_elementwise and len(floats) > 1:  # another input may scale it up
            scale = reduce(np.maximum, map(np.abs, floats))
            found |= (actual == 0) & (np.abs(widen(expected)) < edge * np.minimum(scale, 1e9))
        if not self._options.flushes(actual.dtype):
            for x in floats:
                is_tiny = (x != 0) & (np.abs(x) < edge)
                found = found & ~(is_tiny if self._reference.is_elementwise else is_tiny.any())
        return np.asarray(found)

    def _symptom(self, kind: str, elements: Array) -> Symptom:
        expectation = self._expectation._replace(is_open=~np.asarray(elements))
        comparison = compare(self._actual, expectation, self._poison)
        inputs = dict(zip(self._options.names, self._scenario.inputs, strict=True))
        details = comparison.explain(self.name, inputs)
        return Symptom(kind, details, self._is_slight(elements) if kind == WRONG_VALUE else None)

    def _is_slight(self, elements: Array) -> bool:
        """Whether most of the wrong elements have their leading digits right."""
        if not is_float(self._actual.dtype):
            return False
        got, wanted = (widen(values)[elements] for values in (self._actual, self._expected))
        share = max(0.01, 64 * float(float_info(self._actual.dtype).eps))
        with np.errstate(all="ignore"):
            return bool(np.mean(np.abs(got - wanted) < share * np.abs(wanted)) > 0.5)
