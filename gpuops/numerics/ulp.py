"""Units in the last place."""

import numpy as np

from gpuops.numerics.dtypes import E4M3, Array, bits, convert, float_info, saturate, widen

_FLOAT64_EXPONENT = 0x7FF << 52


def ulp_distance(a: Array, b: Array) -> Array:
    """How many steps apart two arrays of one float dtype are, as uint64. Both zeros are one."""
    sign, a_bits, b_bits = 1 << 8 * a.itemsize - 1, bits(a), bits(b)
    a_size, b_size = a_bits & sign - 1, b_bits & sign - 1
    apart = np.maximum(a_size, b_size) - np.minimum(a_size, b_size)
    return np.where((a_bits ^ b_bits) < sign, apart, a_size + b_size).astype(np.uint64, copy=False)


def small_ulp_distance(a: Array, b: Array, most: int) -> Array:
    """As `ulp_distance` for finite values of one sign that are at most that far apart, and 0 for
    all others. It stays in the values' own width, which makes it many times as fast."""
    sign, largest = 1 << 8 * a.itemsize - 1, np.array(float_info(a.dtype).max, a.dtype)
    low, high = np.minimum(bits(a), bits(b)), np.maximum(bits(a), bits(b))
    apart = high - low
    is_small = apart <= min(most, sign)
    is_small &= (low ^ high) < sign
    is_small &= (high & sign - 1) <= bits(largest)
    return np.asarray(apart * is_small)


def ulp_size(values: Array) -> Array:
    """The gap from each finite value to the next one away from zero, as float64."""
    info = float_info(values.dtype)
    power = (bits(widen(values)) & _FLOAT64_EXPONENT).view(np.float64)
    power = np.where(power < np.inf, np.maximum(power, float(info.smallest_normal)), 0.5)
    return np.asarray(power * float(info.eps))


def is_rounded_from(actual: Array, lowest: Array, highest: Array) -> Array:
    """Where some value between those ends gives `actual`, if it may either overflow or saturate."""
    got, dtype = widen(actual), actual.dtype
    found = (widen(saturate(lowest, dtype)) <= got) & (got <= widen(saturate(highest, dtype)))
    for end in (lowest, highest):
        rounded = widen(convert(end, dtype))
        found |= (got == rounded) | np.isnan(got) & np.isnan(rounded)
    return np.asarray(found)


def straddles_overflow(actual: Array, exact: Array) -> Array:
    """Where `exact` is past the largest float by under a ULP, and `actual` is that or infinity.

    Those are its two neighbours, and the least error tips it from one to the other.
    """
    largest = np.array(float_info(actual.dtype).max, actual.dtype)
    found = (bits(actual) & (1 << 8 * actual.itemsize - 1) - 1) >= bits(largest)
    if found.any():
        with np.errstate(invalid="ignore"):
            signs = np.sign(widen(actual[found]))
            if actual.dtype == E4M3:  # its NaN stands for either infinity
                signs = np.where(np.isnan(signs), np.sign(widen(exact[found])), signs)
            excess = widen(exact[found], np.longdouble) * signs
            excess = excess - widen(largest)
            found[found] = (excess > 0) & (excess < ulp_size(largest))
    return np.asarray(found)
