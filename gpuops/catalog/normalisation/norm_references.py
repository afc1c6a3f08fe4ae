"""The norms' references and error bounds. With a bias it is layer_norm, and else rms_norm."""

import math

import numpy as np

from gpuops.engines.rowwise import sum_depth
from gpuops.numerics.derived_tolerances import overflow_threshold
from gpuops.numerics.dtypes import Array, DType, compute_dtype, float_info


def _standardise(x: Array, weight: Array, bias: Array | None, eps: float) -> tuple[Array, Array]:
    """The rows before weight and bias, and each one's deviation as a share of its divisor."""
    if not weight.ndim or x.shape[-weight.ndim :] != weight.shape:
        raise ValueError(f"a weight of shape {weight.shape} does not span the end of {x.shape}")

    def mean(values: Array) -> Array:
        total = np.sum(values, tuple(range(-weight.ndim, 0)), keepdims=True)
        return np.asarray(total / max(weight.size, 1))

    if bias is not None:
        if bias.shape != weight.shape:
            raise ValueError(f"weight has the shape {weight.shape}, and bias {bias.shape}")
        x = x - mean(x)
        x = x - mean(x)  # what rounding the mean left
    variance = mean(x * x)
    return x / np.sqrt(variance + eps), np.sqrt(variance / (variance + eps))


def normalise(x: Array, weight: Array, bias: Array | None = None, *, eps: float) -> Array:
    scaled = _standardise(x, weight, bias, eps)[0] * weight
    return np.asarray(scaled if bias is None else scaled + bias)


def _standard_error(
    dtype: DType, x: Array, weight: Array, bias: Array | None, eps: float
) -> tuple[Array, Array]:
    """The standardised rows z and their error, to first order in the unit roundoff u.

    A mean of squares is off by (depth + 5) u: 2 from the element, and 1 each from squaring it, the
    length and the quotient. layer_norm takes it about a pivot within a deviation s of the mean, so
    it is at most 2 s², and the shift to the mean is off by (depth + 3) u sqrt(2) s. Together with
    their difference, the variance is off by (5 depth + 20) u, whatever the mean. Half of that
    reaches z, and eps, the root, the inverse and the product add 6 u. Subtracting the pivot and the
    shift adds 2 u of z and u s. Underflow costs a scaled element and the shift the smallest
    subnormal, where the divisor is at least 1 / (2 sqrt(width)).
    """
    info, depth = float_info(compute_dtype(dtype)), sum_depth(weight.size, dtype)
    z, deviation = _standardise(x, weight, bias, eps)
    if bias is None:
        roundoffs, can_underflow = ((depth + 5) / 2 + 6) * np.abs(z), z != 0
    else:
        of_shift = (math.sqrt(2) * (depth + 3) + 1) * deviation
        roundoffs, can_underflow = ((5 * depth + 20) / 2 + 8) * np.abs(z) + of_shift, deviation > 0
    underflow = (1 + 2 * math.sqrt(weight.size)) * float(info.smallest_subnormal)
    return z, float(info.eps) / 2 * roundoffs + underflow * can_underflow


def error_bound(
    dtype: DType, x: Array, weight: Array, bias: Array | None = None, *, eps: float
) -> Array:
    """The weight and the bias take one fused step, whose rounding is the tolerance's 1 ULP."""
    return np.asarray(_standard_error(dtype, x, weight, bias, eps)[1] * np.abs(weight))


def is_undecided(
    dtype: DType, x: Array, weight: Array, bias: Array | None = None, *, eps: float
) -> Array:
    """Where that error decides whether a result overflows, or the sign that an infinity gets."""
    z, error = _standard_error(dtype, x, weight, bias, eps)
    size = np.abs(z * weight + (0 if bias is None else bias))
    past = size - overflow_threshold(dtype)
    may_overflow = np.isfinite(size) & (np.abs(past) <= error * np.abs(weight))
    return np.asarray(may_overflow | (np.isinf(weight) & (np.abs(z) < error)))
