"""Advice on limits: the one that would pass, and one that would pass anything."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpuops.core.reference import Expectation
from gpuops.numerics.dtypes import Array, is_float, widen
from gpuops.numerics.tolerance import Tolerance
from gpuops.numerics.ulp import ulp_distance
from gpuops.validation.compare import compare

_MOST_ULPS = 10_000  # past this, a count of ULPs says less than a share and an amount


def suggest_limit(pairs: Iterable[tuple[Array, Array]]) -> str:
    """Takes finite actual and expected values, and says what would pass them all."""
    ulps, rtol, atol = 0, 0.0, 0.0
    for actual, expected in pairs:
        if is_float(actual.dtype) and actual.size:
            ulps = max(ulps, int(ulp_distance(actual, expected).max()))
            with np.errstate(over="ignore"):
                error, size = np.abs(widen(actual) - widen(expected)), np.abs(widen(expected))
            is_large = size >= 1
            rtol = max(rtol, (error[is_large] / size[is_large]).max(initial=0))
            atol = max(atol, error[~is_large].max(initial=0))
    limit = f"ulp={ulps}"
    if ulps > _MOST_ULPS:
        named = (("rtol", rtol), ("atol", atol))
        limit = ", ".join(f"{name}={_rounded_up(value)}" for name, value in named if value)
    return f"The worst error is {ulps:,} ULP. If that is accurate enough, {limit} would pass."


def _rounded_up(value: float) -> str:
    if not math.isfinite(value):
        return "inf"
    step = 10.0 ** (math.floor(math.log10(max(value, 1e-300))) - 1)
    return f"{(math.floor(value / step) + 1) * step:.2g}"


def passes_zeros(limits: Tolerance, expected: Array) -> bool:
    """Whether zeros would pass where at least a few results are not zero."""
    if np.count_nonzero(widen(expected)) < min(expected.size, 16) or not expected.size:
        return False
    signless = replace(limits, signed_zero=False)
    return compare(np.zeros_like(expected), Expectation(expected, signless)).ok
