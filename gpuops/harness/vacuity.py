"""Comparisons that a wrong kernel would pass too."""

from dataclasses import replace

import numpy as np

from gpuops.harness.compare import compare
from gpuops.numerics.dtypes import is_float, widen
from gpuops.numerics.reference import Expectation

_TELLING_COUNT = 16  # of results that are not zero
_FEW_ULPS = 64  # which no dtype's everyday values are from zero


def asks_for_a_number(expectation: Expectation) -> bool:
    """Not if it is empty or exempt, or all NaN, which most wrong formulas give there too."""
    values, is_open = expectation.values, expectation.is_open
    is_asked = np.ones(values.shape, bool) if is_open is None else ~is_open.astype(bool)
    if is_float(values.dtype) and not expectation.tolerance.bitwise:
        is_asked &= ~np.isnan(values)
    return bool(is_asked.any())


def passes_zeros(expectation: Expectation) -> bool:
    """Whether an output of zeros would pass, although at least a few results are not zero."""
    values, tolerance = expectation.values, expectation.tolerance
    is_wide = tolerance.rtol or tolerance.atol or tolerance.bound or tolerance.mismatches
    if not (is_wide or tolerance.ulp > _FEW_ULPS):
        return False
    if not values.size or np.count_nonzero(widen(values)) < min(values.size, _TELLING_COUNT):
        return False
    signless = expectation._replace(tolerance=replace(tolerance, signed_zero=False))
    return asks_for_a_number(expectation) and compare(np.zeros_like(values), signless).ok
