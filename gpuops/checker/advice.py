"""Advice on the tolerance that would pass."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuops.numerics.dtypes import Array, float_info, is_float, widen
from gpuops.numerics.ulp import ulp_distance

_MOST_ULPS = 10_000  # past this, a count of ULPs says less than a share and an amount
_MODEST_ULPS = 256  # of 1, or of a larger result


class NeededTolerance(NamedTuple):
    """What would pass every result: so many ULPs, or else a share and an amount."""

    ulps: int = 0
    rtol: float = 0
    atol: float = 0

    @classmethod
    def of(
        cls, pairs: Iterable[tuple[Array, Array]], only_if_modest: bool
    ) -> "NeededTolerance | None":
        """Takes finite actual and expected values."""
        needed = cls()
        for actual, expected in pairs:
            if not is_float(actual.dtype):
                if only_if_modest and not np.array_equal(actual, expected):
                    return None
                continue
            with np.errstate(over="ignore"):
                error, size = np.abs(widen(actual) - widen(expected)), np.abs(widen(expected))
            is_large = size >= 1
            needed = cls(
                max(needed.ulps, int(ulp_distance(actual, expected).max(initial=0))),
                max(needed.rtol, (error[is_large] / size[is_large]).max(initial=0)),
                max(needed.atol, error[~is_large].max(initial=0)),
            )
            modest = _MODEST_ULPS * float(float_info(actual.dtype).eps)
            if only_if_modest and max(needed.rtol, needed.atol) > min(modest, 0.05):
                return None
        return needed

    def __str__(self) -> str:
        arguments = f"ulp={self.ulps}"
        if self.ulps > _MOST_ULPS:
            named = (("rtol", self.rtol), ("atol", self.atol))
            arguments = ", ".join(f"{name}={_rounded_up(value)}" for name, value in named if value)
        worst = f"The worst error is {self.ulps:,} ULP."
        return f"{worst} If that is accurate enough, {arguments} would pass."


def _rounded_up(value: float) -> str:
    if not math.isfinite(value):
        return "inf"
    step = 10.0 ** (math.floor(math.log10(max(value, 1e-300))) - 1)
    return f"{(math.floor(value / step) + 1) * step:.2g}"
