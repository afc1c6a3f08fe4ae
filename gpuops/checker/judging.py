"""Sorts the wrong elements of a result by the way in which they are wrong."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpuops.checker import symptoms as kinds
from gpuops.checker.allowance import Allowance
from gpuops.checker.conditioning import cancellation_bound
from gpuops.checker.options import TF32, CheckOptions
from gpuops.checker.reference import Reference
from gpuops.checker.scenario import Scenario, Symptom, WrongElements
from gpuops.checker.tensor_cores import CorePrecision, Hardware
from gpuops.checker.values import ORDINARY
from gpuops.harness.compare import Comparison, compare, past_tolerance
from gpuops.harness.formatting import show_digits, show_index
from gpuops.harness.vacuity import asks_for_a_number
from gpuops.numerics.dtypes import (
    Array,
    bits,
    compute_dtype,
    float_info,
    is_float,
    is_float8,
    saturate,
    widen,
)

_FEW_ROUNDINGS = 8

Sorted = dict[tuple[str, Hashable], Array]  # the elements of each kind and cause of symptom


@dataclass
class Judge:
    """Of one output of one launch."""

    _options: CheckOptions
    _reference: Reference
    _scenario: Scenario
    _hardware: Hardware
    _position: int  # among the outputs
    _actual: Array
    _exact: Array
    _expected: Array
    _poison: Array | None = None
    _unspecified: Array | None = None

    def __post_init__(self) -> None:
        self.name = self._options.output_names(len(self._reference.dtypes))[self._position]
        if self._unspecified is not None:
            self._actual = np.where(self._unspecified, self._expected, self._actual)
        if is_float8(self._actual.dtype):  # kernels saturate where NumPy overflows
            is_finite = np.isfinite(widen(self._actual))
            saturated = saturate(self._exact, self._actual.dtype)
            self._expected = np.where(is_finite, saturated, self._expected)
        case = self._options, self._reference, self._scenario, self._hardware, self._position
        self._allowance = Allowance(*case, self._actual, self._exact, self._expected)

    def symptoms(self, of_values: bool = True) -> Iterator[Symptom]:
        options, looks_for = self._options, self._scenario.values.looks_for
        comparison = compare(self._actual, self._allowance.tightest, self._poison)
        if comparison.unwritten:
            assert self._poison is not None
            yield self._symptom("unwritten", None, bits(self._actual) == self._poison)
        elif of_values and not comparison.ok:
            with np.errstate(all="ignore"):
                found = self._sort_for(looks_for) if looks_for else self._sort()
            found = {
                (kind, cause): elements
                for (kind, cause), elements in found.items()
                if elements.any() and kind.replace("-", "_") not in options.waived
            }
            # Rounded up, or else a small case would have no quota at all.
            quota = math.ceil(options.tolerance.mismatches * self._actual.size)
            if sum(elements.sum() for elements in found.values()) > quota:
                yield from (self._symptom(*key, elements) for key, elements in found.items())

    @property
    def asks_for_a_number(self) -> bool:
        is_open = self._allowance.waived() if is_float(self._actual.dtype) else None
        if self._unspecified is not None:
            is_open = self._unspecified | (False if is_open is None else is_open)
        return asks_for_a_number(self._allowance.expectation._replace(is_open=is_open))

    @property
    def unchecked_length(self) -> int | None:
        return self._allowance.unchecked_length

    def measurable(self) -> tuple[Array, Array]:
        """The actual and expected values that the caller's own tolerance would have to cover."""
        actual, expected = self._actual, self._expected
        if not is_float(actual.dtype):
            return actual, expected
        with np.errstate(all="ignore"):
            kept = np.isfinite(widen(actual)) & np.isfinite(widen(expected))
            kept &= ~self._allowance.waived() & ~self._allowance.underflows()
        return actual[kept], expected[kept]

    def _sort_for(self, kind: str) -> Sorted:
        """Of data that was drawn to show one kind of symptom."""
        allowance = self._allowance
        if kind == kinds.LOST_DIGITS:
            if not (is_float(self._actual.dtype) and self._options.has_default_tolerance):
                return {}
            known = allowance.sums[0], allowance.loss(self._hardware)
            return {(kind, None): allowance.roundings.digits_lost(self._actual, *known)}
        holds = np.isnan if kind == kinds.IGNORED else np.isneginf
        floats = [widen(self._scenario.inputs[i]) for i in self._options.float_tensors]
        marked = [marks for marks in map(holds, floats) if marks.any()]
        if not marked or (kind == kinds.MASKED and np.atleast_1d(marked[0]).all(-1).any()):
            return {}
        wrong = np.zeros(self._actual.shape, bool)
        for (own, _), elements in self._sort().items():
            wrong |= elements & (own in kinds.OF_VALUES)
        return {(kind, None): wrong & np.isfinite(widen(self._exact))}

    def _sort(self) -> Sorted:
        allowance = self._allowance
        if not is_float(self._actual.dtype):
            wrong = ~allowance.within()
            ties = wrong & self._near_a_step()
            return {(kinds.WRONG_VALUE, False): wrong & ~ties, (kinds.TIE, None): ties}
        if not (wrong := allowance.wrong()).any():
            return {}
        got, wanted, found = widen(self._actual), widen(self._expected), Sorted()

        def take(kind: str, elements: Array, cause: Hashable = None) -> None:
            found[kind, cause] = wrong & elements
            wrong[...] &= ~found[kind, cause]

        if precision := self._hardware.undeclared(self._options):
            take(*self._undeclared(precision))
        if allowance.forgives:
            take(kinds.NO_NUMBER, np.isnan(wanted), "nan")
            take(kinds.NO_NUMBER, np.isinf(wanted) & np.isfinite(self._exact), "extremes")
            is_plain = self._scenario.values == ORDINARY  # else the reference may have overflowed
            take(kinds.NO_NUMBER, np.isinf(wanted) & (not is_plain), "infinity")
        take(kinds.NOT_FINITE, ~(np.isfinite(got) & np.isfinite(wanted)))
        # A result that only rounds to zero may be on either side of it.
        is_zero = (got == wanted) & (self._exact == 0)
        if (wrong & is_zero).any() and self._reference.orders_zeros:
            for x in self._scenario.inputs:
                is_zero = is_zero & (widen(x) != 0)
        take(kinds.ZERO_SIGN, is_zero)
        wrong &= got != wanted
        take(kinds.UNDERFLOW, allowance.underflows())
        if self._options.has_default_tolerance and not allowance.is_exact:
            excuses = self._excuses()
            while wrong.any() and (excuse := next(excuses, None)):
                take(*excuse)
        slight = wrong & self._is_slight() if wrong.any() else wrong
        gross = {(kinds.WRONG_VALUE, False): wrong & ~slight}
        return gross | {(kinds.WRONG_VALUE, True): slight} | found

    def _undeclared(self, precision: str) -> tuple[str, Array, Hashable]:
        """Frameworks use tf32 unasked, so it only warns. A float16 sum gets worse as it grows."""
        declared = replace(self._allowance, options=self._options.declaring(precision))
        explained, cause = ~declared.wrong(), CorePrecision(precision)
        if precision == TF32:
            return kinds.PRECISION if declared.forgives else kinds.WRONG_VALUE, explained, cause
        return kinds.WRONG_VALUE, explained & np.isfinite(widen(self._actual)), cause

    def _excuses(self) -> Iterator[tuple[str, Array, Hashable]]:
        """Each kind of warning, with the elements that it would explain. The mildest is first."""
        allowance, inputs, dtype = self._allowance, self._scenario.inputs, self._actual.dtype
        if not allowance.forgives:
            bound = cancellation_bound(self._reference, inputs, self._position, self._exact)
            near_a_zero = allowance.expectation._replace(bound=bound)
            yield kinds.CANCELLATION, ~past_tolerance(self._actual, near_a_zero), None
            return
        share = _FEW_ROUNDINGS * float(float_info(compute_dtype(dtype)).eps)
        yield kinds.CANCELLATION, allowance.within(allowance.roundings.bound(share)), None
        floats = [dtype, *(x.dtype for x in inputs if is_float(x.dtype))]
        # Few kernels round to float8 on the way, and it would explain nearly any error.
        floats = [compute_dtype(own) if is_float8(own) else own for own in floats]
        narrowest = min(floats, key=lambda own: float_info(own).nmant)
        for own in dict.fromkeys([compute_dtype(narrowest), narrowest]):
            yield kinds.PRECISION, allowance.within(allowance.roundings.in_precision(own)), own.name
        if self._reference.is_elementwise:  # the bound of any other takes in its steps
            yield kinds.TIE, self._near_a_step(), None

    def _near_a_step(self) -> Array:
        """Where the inputs' roundings decide which side of a step the result is on."""
        options, allowance, inputs = self._options, self._allowance, self._scenario.inputs
        may_round = allowance.forgives and options.has_default_tolerance and options.float_tensors
        if not (may_round and self._reference.operations(inputs).rounds):
            return np.zeros(self._actual.shape, bool)
        dtypes = [compute_dtype(x.dtype) for x in inputs if is_float(x.dtype)]
        eps = max(float(float_info(own).eps) for own in dtypes)
        declared = float(float_info(options.precision).eps) if options.precision else 0
        share = max(eps * max(4, math.sqrt(allowance.sums[0])), 2 * declared)
        share += min(allowance.loss(self._hardware.declared(options)), 1 / 8)
        return allowance.roundings.reach(self._actual, share)

    def _is_slight(self) -> Array:
        """Where the leading digits are right: its own, its output's, or those of its terms."""
        eps, wanted = float(float_info(self._actual.dtype).eps), widen(self._expected)
        error, sizes = np.abs(widen(self._actual) - wanted), np.abs(wanted)
        if not self._reference.is_elementwise:
            sizes = np.maximum(sizes, np.median(sizes[np.isfinite(sizes)]))
        of_terms = min(256 * eps, 0.004) * self._allowance.roundings.terms
        return np.asarray(error < np.maximum(min(max(0.01, 64 * eps), 0.06) * sizes, of_terms))

    def _symptom(self, kind: str, cause: Hashable, elements: Array) -> Symptom:
        expectation = self._allowance.expectation._replace(is_open=~np.asarray(elements))
        if kind == kinds.LOST_DIGITS:
            tolerance = replace(expectation.tolerance, reason="the reference keeps these digits")
            expectation = expectation._replace(tolerance=tolerance)
        comparison = compare(self._actual, expectation, self._poison)
        inputs = dict(zip(self._options.names, self._scenario.inputs, strict=True))
        sources = inputs if self._reference.is_elementwise else {}
        # A signature's result has no one element for a source, and the smallest case follows.
        details = comparison.explain(self.name, sources if self._options.sized else inputs)
        example = self._example(comparison, sources)
        assert comparison.worst
        wrong = WrongElements(
            self.name, self._actual, np.asarray(elements), comparison.worst.position
        )
        return Symptom(kind, details, cause, example=example, wrong=wrong)

    def _example(self, comparison: Comparison, inputs: dict[str, Array]) -> str:
        assert comparison.worst
        index = tuple(map(int, np.unravel_index(comparison.worst.position, self._actual.shape)))
        got, wanted = (show_digits(np.asarray(y[index])) for y in (self._actual, self._expected))
        given = [
            f"{name} = {show_digits(np.asarray(inputs[name][at]))}"
            for name, at in comparison.sources(index, inputs, None).items()
        ]
        place = f"{', '.join(given)} gives" if given else f"{self.name}{show_index(index)} is"
        return f"{place} {got}, not {wanted}"
