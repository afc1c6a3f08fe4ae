"""Tolerances: how far a result may be from the correctly rounded one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuops.errors import UsageError
from gpuops.numerics.arguments import (
    not_none,
    require_flags,
    require_functions,
    require_text,
    require_type,
)
from gpuops.numerics.dtypes import Array, DType, as_dtype, bits, is_float, widen
from gpuops.numerics.ulp import ulp_distance, ulp_size


class Errors(NamedTuple):
    """By element. A wrong NaN, infinity or sign of zero is an infinite error."""

    error: Array
    limit: Array  # the tolerance
    unit: str


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """A float may be off by the sum of `ulp`, `rtol`, `atol` and `bound`; an integer by `atol`.

    `bound` is called with the dtype and then the reference's arguments, and gives an absolute
    error for each element. `exempt` is called alike, and is true where no one value is right, as
    when a sum overflows in some orders only. `mismatches` is the share of elements that may be
    wrong. `bitwise` asks for the same bits, NaNs' included. `reason` gives the derivation.
    """

    ulp: float = 0
    rtol: float = 0
    atol: float = 0
    bound: Callable[..., ArrayLike] | None = None
    exempt: Callable[..., ArrayLike] | None = None
    mismatches: float = 0
    signed_zero: bool = True
    bitwise: bool = False
    reason: str = ""

    def __post_init__(self) -> None:
        for name in ("ulp", "rtol", "atol", "mismatches"):
            value, top = getattr(self, name), 1 if name == "mismatches" else math.inf
            if not (isinstance(value, Real) and 0 <= float(value) < top):
                raise UsageError(f"{name} must be at least 0 and below {top}, not {value!r}")
        require_functions(**not_none(bound=self.bound, exempt=self.exempt))
        require_flags(signed_zero=self.signed_zero, bitwise=self.bitwise)
        require_text(**not_none(reason=self.reason))
        if self.bitwise and (self.ulp or self.rtol or self.atol or self.bound):
            raise UsageError("a bitwise tolerance allows no error, so it takes no ulp or the like")

    def describe(self, dtype: DType) -> str:
        if self.bitwise:
            return "bit for bit"
        terms = [f"{self.atol:g}"] if self.atol else []
        if is_float(as_dtype(dtype)):
            relative = [f"{self.rtol:g} * |expected|"] if self.rtol else []
            bound = ["a bound for each element"] if self.bound else []
            terms = [f"{self.ulp:g} ULP", *relative, *terms, *bound]
        share = f", for all but {self.mismatches:g} of the elements" if self.mismatches else ""
        return (" + ".join(terms) or "exact") + share

    def measure(self, actual: Array, expected: Array, bound: Array | None = None) -> Errors:
        """Takes flat arrays of one dtype, and the values that `self.bound` gave for them."""
        arrays = {"actual": actual, "expected": expected, **not_none(bound=bound)}
        require_type(np.ndarray | np.generic, "a NumPy array", **arrays)
        if is_float(actual.dtype):
            with np.errstate(all="ignore"):
                return self._measure_floats(actual, expected, bound)
        if actual.dtype.kind == "b":  # any byte but 0 and 1 is wrong
            actual, expected = bits(actual), bits(expected)
        distance = bits(np.maximum(actual, expected)) - bits(np.minimum(actual, expected))
        return Errors(distance.astype(np.float64), np.full(actual.size, float(self.atol)), "")

    def _measure_floats(self, actual: Array, expected: Array, bound: Array | None) -> Errors:
        got, wanted = widen(actual), widen(expected)
        if self.rtol or self.atol or bound is not None:
            error, unit = np.abs(got - wanted), ""
            allowed = self.ulp * ulp_size(expected) + self.rtol * np.abs(wanted) + self.atol
            allowed = allowed + (0 if bound is None else bound.astype(np.float64))
            allowed = np.nan_to_num(np.where(np.isfinite(wanted), allowed, 0))
        else:
            error, unit = ulp_distance(actual, expected).astype(np.float64), "ULP"
            allowed = np.full(actual.size, float(self.ulp))

        same = bits(actual) == bits(expected)
        special = ~(np.isfinite(got) & np.isfinite(wanted))
        if self.signed_zero or self.bitwise:
            # An error that can carry a result across zero leaves the sign of a zero open.
            special |= (got == 0) & (wanted == 0) & (bound is None or ~(bound > 0))
        if not self.bitwise:
            same |= np.isnan(got) & np.isnan(wanted)
        return Errors(np.where(same, 0, np.where(special, np.inf, error)), allowed, unit)


def wrap_bounds(tolerance: Tolerance, wrap: Callable[[Any], Any]) -> Tolerance:
    """For a reference whose arguments are adapted, since `bound` and `exempt` take the same."""
    bound, exempt = tolerance.bound, tolerance.exempt
    return replace(tolerance, bound=bound and wrap(bound), exempt=exempt and wrap(exempt))
