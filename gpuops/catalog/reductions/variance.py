"""The variance and the standard deviation."""

import math
from functools import partial

import numpy as np

from gpuops.catalog.reductions.bounds import bounded, near_overflow, row_sums
from gpuops.catalog.reductions.data import EXTREME, OFFSET, SPARSE_SPECIALS, spikes
from gpuops.catalog.reductions.declaring import Backward, float_reducer, reduction
from gpuops.engines.reduction import Reducer
from gpuops.engines.stages import merge_depth
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff
from gpuops.numerics.dtypes import FLOATS, Array, DType
from gpuops.opdef.attributes import Attr

_CORRECTION = Attr(
    float,
    0,
    minimum=0,
    below=math.inf,
    examples=[1, 3],  # the special values come in rows of 3
    doc="the divisor is the count less this, or else 0",
)
_REASON = "roundoffs of the result itself, from the depth of the merges"


def _divisor(length: int, correction: float) -> float:
    return max(length - correction, 0)


def _welford(takes_root: bool, dtype: DType, length: int, correction: float) -> Reducer:
    constants = [_divisor(length, correction), takes_root]
    return float_reducer("Variance", "variance.cuh", dtype, words=6, constants=constants)


def _var(rows: Array, correction: float) -> Array:
    length = rows.shape[-1]
    shifted = rows - rows[:, :1]  # so that equal values give exactly 0
    distances = shifted - row_sums(shifted)[:, None] / length
    return row_sums(distances * distances) / _divisor(length, correction)


def _std(rows: Array, correction: float) -> Array:
    return np.asarray(np.sqrt(_var(rows, correction)))


def _std_error(dtype: DType, rows: Array, correction: float) -> Array:
    """An error in a merged mean acts as if it had moved each element under that merge.

    It is at most 5 u of the mean's step, and the steps' squares, one for each element moved, add up
    to at most the sum of squares. So the elements move by 5 sqrt(depth) u of its root, as a vector.
    A term is within 10 u, and its way into the sum has 2 roundings a merge; the root halves that.
    The last operations add 4 u. The mean's low part is rounded too, and its step may underflow.
    """
    length, u, std = rows.shape[-1], roundoff(dtype), _std(rows, correction)
    depth, largest = merge_depth(length), np.max(np.abs(rows), axis=-1, initial=0)
    drift = np.where(std > 0, depth * (3 * u * u * largest + min_subnormal(dtype)), 0)
    relative = (5 * math.sqrt(depth) + depth + 9) * u
    return np.asarray(
        relative * std + drift * np.sqrt(np.divide(length, _divisor(length, correction)))
    )


def _var_error(dtype: DType, rows: Array, correction: float) -> Array:
    """The square of the standard deviation's range."""
    error = _std_error(dtype, rows, correction)
    return np.asarray(error * (2 * _std(rows, correction) + error))


_dispersion = partial(
    reduction,
    dtypes=FLOATS,
    attrs={"correction": _CORRECTION},
    domain=[spikes(), OFFSET, EXTREME, SPARSE_SPECIALS],
)

OPERATORS = (
    _dispersion(
        "var",
        partial(_welford, False),
        doc="The variance. It is as accurate for a large mean, and does not overflow on the way.",
        reference=_var,
        tolerance=bounded(_var_error, _REASON, near_overflow(_var, _var_error)),
        gradient=Backward(
            "(x - high - low) * (2 * dout / divisor)",
            partial(_welford, False),
            fields=("high", "low"),
            constants=lambda length, correction: {"divisor": _divisor(length, correction)},
        ),
    ),
    _dispersion(
        "std",
        partial(_welford, True),
        doc="The root of the variance, even where that would overflow or underflow.",
        reference=_std,
        tolerance=bounded(_std_error, _REASON, near_overflow(_std, _std_error)),
        gradient=Backward(
            "Squares<T>{plain, shrunk, grown}.slope_of_root(x, high, low) * (dout / root)",
            partial(_welford, True),
            fields=("high", "low", "", "plain", "shrunk", "grown"),
            constants=lambda length, correction: {"root": math.sqrt(_divisor(length, correction))},
            header="squares.cuh",
        ),
    ),
)
