"""The right answer: a reference is called on widened inputs, and its result is rounded once."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuops.numerics.dtypes import Array, DType, convert, is_float, widen
from gpuops.numerics.tolerance import Tolerance
from gpuops.numerics.ulp import is_rounded_from, straddles_overflow, ulp_size


class Expectation(NamedTuple):
    values: Array
    tolerance: Tolerance
    bound: Array | None = None  # what `tolerance.bound` allows each element
    is_open: Array | None = None  # exempt elements: any value will do, as long as it is written
    unrounded: Array | None = None  # the reference's own result
    # In ULPs of float32. A float8 result may be rounded from any value that near to `unrounded`.
    ulps_before_rounding: float = 0

    def excuses(self, actual: Array, positions: Array) -> Array:
        """Which of the elements at these flat positions are right though they differ."""
        excused = np.zeros(actual.size, bool)
        if self.is_open is not None:
            excused |= self.is_open.flat[positions]
        if self.unrounded is not None and self.tolerance.ulp and is_float(actual.dtype):
            excused |= straddles_overflow(actual, self.unrounded.flat[positions])
        if self.unrounded is not None and self.ulps_before_rounding:
            exact = widen(self.unrounded.flat[positions]).astype(np.float64)
            slack = self.ulps_before_rounding * ulp_size(convert(exact, np.dtype(np.float32)))
            slack = slack + (0 if self.bound is None else self.bound.flat[positions])
            excused |= is_rounded_from(actual, exact - slack, exact + slack)
        return excused


def call_wide(
    reference: Callable[..., Any],
    inputs: Iterable[Array],
    wide: type[np.floating[Any]] | None = np.float64,
) -> list[Array]:
    """One unrounded result for each output. It gets copies, with their own dtypes if not `wide`."""
    with np.errstate(all="ignore"):
        result = reference(*(widen(x, wide) if wide else x.copy() for x in inputs))
    return list(map(np.asarray, result if isinstance(result, tuple) else (result,)))


def round_once(exact: Array, dtype: DType) -> Array:
    """Integers wrap. Raises DTypeError for a float that an integer dtype cannot hold."""
    wraps = exact.dtype.kind in "iu" and dtype.kind in "iu"
    return exact.astype(dtype, copy=False) if wraps else convert(exact, dtype)
