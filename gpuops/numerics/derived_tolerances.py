"""Tolerances for elementwise floats, derived from the errors of their parts.

Errors are counted in roundoffs u, the largest relative error of one rounding in the compute type.
A ULP is between u and 2u of its value. So a function that is within k ULP of the rounded result
is within 2k + 1 roundoffs of the exact one, and an error of n roundoffs is at most n ULP.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuops.numerics.dtypes import FLOATS, INTEGERS, Array, DType, compute_dtype, float_info
from gpuops.numerics.tolerance import Tolerance

ToleranceTable = dict[DType, Tolerance]

EXACT = Tolerance(reason="nothing is rounded")
CORRECTLY_ROUNDED = Tolerance(reason="one operation, which IEEE 754 rounds correctly")
BITWISE = Tolerance(bitwise=True, reason="values are only moved")

# For float32 and float64, from "Mathematical Functions" in the CUDA C++ Programming Guide 13.0.
_DOCUMENTED_ULPS = {
    **{"exp": (2, 1), "exp2": (2, 1), "expm1": (1, 1), "pow": (4, 2)},
    **{"log": (1, 1), "log2": (1, 1), "log10": (2, 1), "log1p": (1, 1)},
    **{"sin": (2, 2), "cos": (2, 2), "tan": (4, 2)},
    **{"asin": (2, 2), "acos": (2, 2), "atan": (2, 2), "atan2": (3, 2)},
    **{"sinh": (3, 2), "cosh": (2, 1), "tanh": (2, 1)},
    **{"asinh": (3, 3), "acosh": (4, 3), "atanh": (3, 2)},
    **{"erf": (2, 2), "erfc": (4, 5), "erfcx": (4, 4), "erfinv": (2, 5), "erfcinv": (4, 6)},
    **{"rsqrt": (2, 1), "cbrt": (1, 1), "hypot": (3, 2)},
}
# A long double reference is all but exact, yet that can tip its rounding to float64.
_LONG_DOUBLE_ULPS = 1

ROUNDED_TWICE = Tolerance(ulp=1, reason="float32's error can tip the rounding to 16 bits")


def library_function(name: str, *, reference_ulps: int = _LONG_DOUBLE_ULPS) -> ToleranceTable:
    """For a function of CUDA's maths library. `reference_ulps` is the float64 reference's error."""
    single, double = _DOCUMENTED_ULPS[name]
    return _by_dtype(
        ROUNDED_TWICE,
        Tolerance(ulp=single, reason=f"NVIDIA's bound for {name}f"),
        Tolerance(
            ulp=double + reference_ulps,
            reason=f"NVIDIA's bound for {name}, and {reference_ulps} for the reference",
        ),
    )


def roundoff(dtype: DType) -> float:
    """u, for kernels on this dtype."""
    return float(float_info(compute_dtype(dtype)).eps) / 2


def overflow_threshold(dtype: DType) -> np.longdouble:
    """Past the largest float by half a ULP, a result rounds to infinity."""
    info = float_info(dtype)
    return np.longdouble(2) ** int(info.maxexp) / 2 + float(info.max) / 2


def min_subnormal(dtype: DType) -> float:
    """The smallest subnormal of the compute type: all that a rounding can cost among subnormals."""
    return float(float_info(compute_dtype(dtype)).smallest_subnormal)


def roundoffs_of(name: str, real: DType) -> int:
    """How far a function of CUDA's maths library may be from the exact result."""
    return 2 * _DOCUMENTED_ULPS[name][real == np.float64] + 1


def composed(
    *,
    roundings: int,
    terms: Callable[..., Array] | None = None,
    cancels: str = "",
    reference_ulps: int = _LONG_DOUBLE_ULPS,
    **calls: int,
) -> ToleranceTable:
    """For a formula, from how often each rounding and library call can reach its result.

    Where the formula `cancels`, the roundoffs are of `terms(*inputs, **attrs)` and not of the
    result: that gives the size of what cancels, which is at least that of the result.
    """
    parts = [name if count == 1 else f"{count} x {name}" for name, count in calls.items()]
    reason = " + ".join([*parts, f"{roundings} rounding{'s' * (roundings != 1)}"])
    single, double = (
        roundings + sum(n * roundoffs_of(name, real) for name, n in calls.items())
        for real in FLOATS[2:]
    )
    for_reference = f", and {reference_ulps} for the reference"
    if terms is None:
        return _by_dtype(
            ROUNDED_TWICE,
            Tolerance(ulp=single, reason=reason),
            Tolerance(ulp=double + reference_ulps, reason=reason + for_reference),
        )

    def of_terms(count: int, note: str = "") -> Tolerance:
        text = f"{count} roundoffs of its terms: {reason}{note}; it cancels {cancels}"
        return Tolerance(ulp=1, bound=partial(_roundoffs, count, terms), reason=text)

    narrow = of_terms(single)
    return _by_dtype(narrow, narrow, of_terms(double + 2 * reference_ulps, for_reference))


def _roundoffs(
    count: int, terms: Callable[..., Array], dtype: DType, /, *inputs: Array, **attrs: Any
) -> Array:
    size = np.abs(terms(*inputs, **attrs))
    return np.where(size > 0, count * np.maximum(size * roundoff(dtype), min_subnormal(dtype)), 0)


def _by_dtype(half: Tolerance, single: Tolerance, double: Tolerance) -> ToleranceTable:
    floats = dict(zip(FLOATS, (half, half, single, double), strict=True))
    return floats | dict.fromkeys(INTEGERS, EXACT)
