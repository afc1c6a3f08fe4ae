"""The Euclidean norm, and the logarithm of a sum of exponentials."""

import math

import numpy as np

from gpuops.catalog.reductions.bounds import bounded, near_overflow, row_sums
from gpuops.catalog.reductions.data import EXTREME, OFFSET, SPARSE_SPECIALS, spikes
from gpuops.catalog.reductions.declaring import Backward, float_reducer, reduction
from gpuops.engines.reduction import Reducer
from gpuops.engines.stages import merge_depth
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff
from gpuops.numerics.dtypes import FLOATS, Array, DType

_EXP, _LOG1P = 5, 3  # in roundoffs, from NVIDIA's 2 ULP and 1 ULP


def _sum_of_squares(dtype: DType, length: int) -> Reducer:
    return float_reducer("Norm", "magnitudes.cuh", dtype, words=3)


def _norm(rows: Array) -> Array:
    return np.asarray(np.sqrt(row_sums(rows * rows)))


def _norm_error(dtype: DType, rows: Array) -> Array:
    """No term is negative, so the sum is off by depth u of itself. Squaring adds u, and so do all
    the squares that underflow at the chosen scale. The root halves that, and adds its own u.
    """
    return (merge_depth(rows.shape[-1]) / 2 + 2) * roundoff(dtype) * _norm(rows)


def _online_logsumexp(dtype: DType, length: int) -> Reducer:
    return float_reducer("LogSumExp", "magnitudes.cuh", dtype, words=2)


def _gaps(rows: Array) -> tuple[Array, Array]:
    """Each row's greatest value, and how far below it the others are. Its own gap is infinite."""
    top = np.max(rows, axis=-1, initial=-np.inf, keepdims=True)
    gaps = np.where(rows == top, 0, top - rows)
    if gaps.size:
        gaps[np.arange(len(rows)), np.argmax(rows, axis=-1)] = np.inf
    return top[:, 0], gaps


def _logsumexp(rows: Array) -> Array:
    top, gaps = _gaps(rows)
    return np.asarray(top + np.log1p(row_sums(np.exp(-gaps))))


def _logsumexp_error(dtype: DType, rows: Array) -> Array:
    """Each merge may scale a term by an exp, and rounds twice. The arguments of those exps add up
    to the term's gap, and each is rounded. An exp that underflows is off by two subnormals for each
    term. The logarithm divides all that by the sum. Then come log1p and the last addition.
    """
    length, (top, gaps) = rows.shape[-1], _gaps(rows)
    terms = np.exp(-gaps)
    roundoffs = (_EXP + 2) * merge_depth(length) + np.where(terms > 0, gaps, 0)
    rest = row_sums(terms)
    logarithm = np.log1p(rest)
    sizes = row_sums(terms * roundoffs) / (1 + rest) + _LOG1P * logarithm + np.abs(top + logarithm)
    return np.asarray(roundoff(dtype) * sizes + 2 * length * min_subnormal(dtype))


OPERATORS = (
    reduction(
        "vector_norm",
        _sum_of_squares,
        doc="The Euclidean norm. It neither overflows nor underflows on the way.",
        dtypes=FLOATS,
        reference=_norm,
        domain=[spikes(), EXTREME, SPARSE_SPECIALS],
        tolerance=bounded(
            _norm_error,
            "half the depth of the sum, and 2 roundings",
            near_overflow(_norm, _norm_error),
        ),
        gradient=Backward(
            "Squares<T>{plain, shrunk, grown}.slope_of_root(x) * dout",
            _sum_of_squares,
            fields=("plain", "shrunk", "grown"),
            header="squares.cuh",
        ),
    ),
    reduction(
        "logsumexp",
        _online_logsumexp,
        doc="log(sum(exp(x))), with no overflow on the way. Of nothing it is -inf.",
        dtypes=FLOATS,
        reference=_logsumexp,
        domain=[spikes(math.log), OFFSET, SPARSE_SPECIALS],
        tolerance=bounded(_logsumexp_error, "an exp and 2 roundings for each merge, and log1p"),
        gradient=Backward(
            "dout * exp(x - top) / (1 + rest)", _online_logsumexp, fields=("top", "rest")
        ),
    ),
)
