"""The error that one output is allowed, which widens only as far as it has to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import islice

import numpy as np

from gpuops.checker.conditioning import accumulation_bounds, product_count, sum_length
from gpuops.checker.options import CheckOptions
from gpuops.checker.reference import Reference, is_selected
from gpuops.checker.rounding import Perturbations
from gpuops.checker.scenario import Scenario
from gpuops.checker.tensor_cores import Hardware
from gpuops.checker.values import MIXED
from gpuops.harness.compare import past_tolerance
from gpuops.numerics.dtypes import (
    E4M3,
    Array,
    compute_dtype,
    convert,
    float_info,
    is_float,
    is_float8,
    widen,
)
from gpuops.numerics.reference import Expectation

_NEAR_UNDERFLOW = 256  # smallest normals; a factor that underflows takes a larger result with it
_SUMS = "the default: 4 ULP, and what rounding the terms of a sum can do"
_OF_TENSOR_CORES = "the default: 4 ULP, and what its tensor cores can cut from a sum"
_OF_FLOAT8 = "the default: 4 ULP of float32, and then one rounding"
_OFTEN, _FEW, _MAX_LENGTH = 16, 512, 1 << 20
_ALL_DIGITS = 1 / 8  # with such a loss, the bound is about as large as the result


@dataclass
class Allowance:
    options: CheckOptions
    reference: Reference
    scenario: Scenario
    hardware: Hardware
    position: int  # among the outputs
    actual: Array
    exact: Array
    expected: Array

    def __post_init__(self) -> None:
        options, reference, values = self.options, self.reference, self.scenario.values
        keeps_sign = reference.is_elementwise and "signed_zero" not in options.waived
        tolerance = replace(options.tolerance, signed_zero=keeps_sign, mismatches=0)
        self.expectation = Expectation(self.expected, tolerance, unrounded=self.exact)
        if is_float8(self.actual.dtype) and options.has_default_tolerance:
            self.expectation = self.expectation._replace(  # 4 of its own ULPs would be up to 100%
                tolerance=replace(tolerance, ulp=0, reason=_OF_FLOAT8),
                ulps_before_rounding=tolerance.ulp,
            )
        self._selects = options.has_default_tolerance and reference.selects[self.position]
        # Inputs of mixed signs reach the tails in which textbook formulas cancel.
        self.forgives = not options.strict or any(values.words == kind.words for kind in MIXED)
        self._doubtful: Array | None = None
        self.unchecked_length: int | None = None  # of its sums, if they may lose all their digits

    @property
    def tightest(self) -> Expectation:
        if not self._selects:
            return self.expectation
        reason = "the reference only selects among its inputs"
        return Expectation(self.expected, replace(self.expectation.tolerance, ulp=0, reason=reason))

    @cached_property
    def is_exact(self) -> bool:
        finite = self.exact[np.isfinite(self.exact)] if self._selects else None
        return finite is not None and bool(is_selected(finite, self.scenario.inputs).all())

    @cached_property
    def roundings(self) -> Perturbations:
        inputs = self.scenario.inputs
        return Perturbations(self.reference, inputs, self.position, self.exact, self._doubtful)

    @cached_property
    def sums(self) -> tuple[int, bool]:
        """The terms of a sum, and whether they are so alike that their roundings add up."""
        if self.reference.is_elementwise:
            return 0, False
        inputs, options = self.scenario.inputs, self.options
        length, is_biased = sum_length(inputs, self.exact), self.scenario.values.is_biased
        # Indices that repeat gather the same few terms, as often as some length says.
        indices = [x for x in inputs if x.dtype.kind in "iu"] if options.float_tensors else []
        if options.sized and any(x.size >= _OFTEN * len(np.unique(x)) > 0 for x in indices):
            return max(length, *(min(int(x.max(initial=0)), _MAX_LENGTH) for x in indices)), True
        return length, is_biased

    @cached_property
    def products(self) -> int:
        return product_count(self.reference, self.scenario.inputs, self.position, self.sums[0])

    def loss(self, hardware: Hardware) -> float:
        if not hardware.cores or self.reference.is_elementwise:
            return 0
        return hardware.loss(self.products, 1 if self.sums[1] else self.roundings.imbalance)

    def wrong(self) -> Array:
        """Of floats. `expectation` then has the tolerance that they are outside."""
        options, wrong = self.options, ~self.waived()
        if self.is_exact:
            self.expectation = self.tightest
        if self.is_exact or self.reference.is_elementwise or not options.has_default_tolerance:
            wrong = self._doubtful = np.array(wrong & ~self.within())
            if wrong.any() and options.precision and not self.is_exact:
                self._allow(self._of_precision, "the default")
                wrong = wrong & ~self.within()
        else:
            wrong = wrong & self._past_accumulation_bound()
        if wrong.any() and self.actual.dtype == np.float64:
            wrong &= ~self._is_right_in_long_double()
        return np.array(wrong)

    @cached_property
    def _of_precision(self) -> Array:
        precision = self.options.precision
        return self.roundings.in_precision(precision, *self.sums) if precision else np.zeros(())

    def _allow(self, bound: Array, reason: str) -> None:
        if precision := self.options.precision:
            reason = f"the default, and what rounding to {precision} on the way can do"
        if is_float8(self.actual.dtype):
            reason += ", before one rounding from float32"
        tolerance = replace(self.expectation.tolerance, reason=reason)
        bound = np.broadcast_to(bound, self.actual.shape)
        self.expectation = self.expectation._replace(tolerance=tolerance, bound=bound)

    def within(self, further: Array | None = None) -> Array:
        expectation = self.expectation if further is None else self._widened(further)
        return ~past_tolerance(self.actual, expectation)

    def _widened(self, further: Array) -> Expectation:
        own = self.expectation.bound
        total = np.broadcast_to(further if own is None else own + further, self.actual.shape)
        return self.expectation._replace(bound=total)

    def _past_accumulation_bound(self) -> Array:
        inputs, hardware = self.scenario.inputs, self.hardware.declared(self.options)
        case = self.reference, inputs, self.position, self.exact, *self.sums
        bounds = partial(accumulation_bounds, *case)
        if not hardware.cores:
            return self._past(bounds(), _SUMS, self.forgives)
        if not (past := self._past(islice(bounds(), 1), _SUMS, False)).any():
            return past  # which spares the reference the calls that count the products
        if (loss := self.loss(hardware)) >= _ALL_DIGITS:
            self.unchecked_length = self.products
        scalars = (
            max(abs(float(inputs[i])), 1) for i in self.options.scalars if is_float(inputs[i].dtype)
        )
        underflow = hardware.underflow(self.products) * math.prod(scalars)
        widened = ((bound + underflow, is_open) for bound, is_open in bounds(min(loss, 1)))
        return self._past(widened, _OF_TENSOR_CORES, True)

    def _past(self, bounds: Iterable[tuple[Array, Array]], reason: str, retries: bool) -> Array:
        got, top = widen(self.actual), float(float_info(self.actual.dtype).max)
        excused = self._out_of_range()
        error = np.abs(got.clip(-top, top) - self.exact.clip(-top, top))
        for stage, (bound, is_open) in enumerate(bounds):
            self._allow(bound := bound + self._of_precision, reason)
            # Where the bound reaches both sides of overflow, either will do.
            straddles = (error <= bound) & (np.abs(np.abs(self.exact) - top) <= bound)
            if not (past := np.asarray(~(self.within() | is_open | straddles | excused))).any():
                break
            # The last stage is costly, and makes up for unlucky draws, which spoil few results.
            if stage == 2 and not (retries and past.sum() <= _FEW):
                break
        return past

    def _out_of_range(self) -> Array:
        """Where no kernel of this precision could do better than an infinity or a NaN."""
        if not (is_lost := ~np.isfinite(widen(self.actual))).any():
            return np.asarray(is_lost)
        held = [compute_dtype(self.actual.dtype), *filter(None, [self.options.precision])]
        top = min(float(float_info(dtype).max) for dtype in held)
        sizes = np.maximum(self.roundings.without_signs, np.abs(self.exact))
        if self.hardware.declared(self.options).sums_in_float16:
            sizes = np.maximum(sizes, self.roundings.unscaled)
        # Right formulas differ on whether an infinite weight gives an infinity or a NaN.
        has_nan = np.isnan(widen(self.actual)) | np.isnan(self.exact)
        is_weight = has_nan & (self.scenario.values.turn > 0)
        return np.asarray(is_lost & np.where(np.isfinite(self.exact), sizes > top, is_weight))

    def _is_right_in_long_double(self) -> Array:
        """A float64 kernel may be better than a float64 reference, as a fused multiply-add is."""
        better = self.reference.attempt(self.scenario.inputs, np.longdouble)
        if better is None or better[self.position].shape != self.actual.shape:
            return np.zeros(self.actual.shape, bool)
        wanted = convert(better[self.position], self.actual.dtype).reshape(-1)
        error, limit, _ = self.expectation.tolerance.measure(self.actual.reshape(-1), wanted)
        return np.asarray(error <= limit).reshape(self.actual.shape)

    def waived(self) -> Array:
        """A waived class is not asked of the results either."""
        waived, wanted = self.options.waived, widen(self.expected)
        if self.expected.dtype == E4M3:  # whose NaN also stands for an infinity
            wanted = np.where(np.isnan(wanted) & ~np.isnan(self.exact), np.inf, wanted)
        found = np.isnan(wanted) & ("nan" in waived)
        has_overflowed = np.isfinite(self.exact) & ("extremes" in waived)
        found |= np.isinf(wanted) & (has_overflowed | ("infinity" in waived))
        if self.options.flushes(dtype := self.actual.dtype):
            tiny = np.maximum(np.abs(wanted), np.abs(widen(self.actual)))
            found |= self.underflows() | (tiny < float(float_info(dtype).smallest_normal))
        return np.asarray(found)

    def underflows(self) -> Array:
        """Where a result near the subnormals is lost, though no input is near them."""
        actual, expected = self.actual, self.expected
        edge = _NEAR_UNDERFLOW * float(float_info(compute_dtype(actual.dtype)).smallest_normal)
        found = np.maximum(np.abs(widen(actual)), np.abs(widen(expected))) < edge
        floats = [widen(x) for x in self.scenario.inputs if is_float(x.dtype)]
        if self.reference.is_elementwise and len(floats) > 1:  # another input may scale it up
            scale = reduce(np.maximum, map(np.abs, floats))
            found |= (actual == 0) & (np.abs(widen(expected)) < edge * np.minimum(scale, 1e9))
        if not self.options.flushes(actual.dtype):
            for x in floats:
                is_tiny = (x != 0) & (np.abs(x) < edge)
                found = found & ~(is_tiny if self.reference.is_elementwise else is_tiny.any())
        return np.asarray(found)
