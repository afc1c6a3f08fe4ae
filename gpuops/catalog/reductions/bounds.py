"""Error bounds of reductions, to first order in u, the unit roundoff of the compute type."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuops.numerics.derived_tolerances import EXACT, ToleranceTable, overflow_threshold, roundoff
from gpuops.numerics.dtypes import FLOATS, INTEGERS, Array, DType, compute_dtype
from gpuops.numerics.tolerance import Tolerance

Bound = Callable[..., Array]
Total = Callable[[Array], Array]  # sums along the last axis, wholly or cumulatively

row_sums: Total = partial(np.sum, axis=-1)


def bounded(bound: Bound, reason: str, exempt: Bound | None = None) -> ToleranceTable:
    """The ULP is for the rounding of the result, and of the reference's."""
    floats = Tolerance(ulp=1, bound=bound, exempt=exempt, reason=reason)
    return dict.fromkeys(FLOATS, floats) | dict.fromkeys(INTEGERS, EXACT)


def near_overflow(reference: Bound, bound: Bound) -> Bound:
    """Exempts a finite result that its allowed error could carry to either side of overflow."""

    def exempt(dtype: DType, rows: Array, **attrs: Any) -> Array:
        size = np.abs(reference(rows, **attrs))
        return _straddles(dtype, size, bound(dtype, rows, **attrs))

    return exempt


def sum_error(dtype: DType, rows: Array, depth: int | Array, total: Total = row_sums) -> Array:
    """depth * u * sum |x|, since a term passes through at most `depth` roundings.

    Whole numbers are added exactly, as long as every sum of some of them has its own float.
    """
    sizes, u = total(np.abs(rows)), roundoff(dtype)
    is_exact = (total(rows != np.rint(rows)) == 0) & (sizes <= 1 / u)
    return np.where(is_exact, 0, depth * u * sizes)


def sum_exempt(dtype: DType, rows: Array, depth: int | Array, total: Total = row_sums) -> Array:
    """Where the result depends on whether the order of the terms makes a partial sum overflow.

    It does not where NaN is certain, nor where the only overflow is to the true result.
    """
    finite = np.where(np.isfinite(rows), rows, 0)
    exact, error = total(rows), sum_error(dtype, finite, depth, total)
    top = overflow_threshold(compute_dtype(dtype))
    is_exempt = _straddles(dtype, np.abs(exact), error) & (dtype != compute_dtype(dtype))
    for sign in (1, -1):
        sizes = np.maximum(sign * finite, 0)
        # An addition is off by at most its smaller operand, so a huge term absorbs small ones.
        at_most = total(np.where(sizes < top / 2, 3 * sizes, sizes))
        may_overflow = np.minimum(total(sizes) + error, at_most) >= top
        is_exempt |= may_overflow & (sign * exact - error < overflow_threshold(dtype))
    return is_exempt


def _straddles(dtype: DType, size: Array, error: Array) -> Array:
    return np.asarray(np.abs(size - overflow_threshold(dtype)) < error)
