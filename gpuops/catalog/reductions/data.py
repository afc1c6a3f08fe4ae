"""Inputs on which one dropped or doubled element shows, in long rows and 16-bit results too."""

import math
from collections.abc import Callable

import numpy as np

from gpuops.core.spec import Shape
from gpuops.numerics.distributions import Distribution, Generator, integers, specials
from gpuops.numerics.dtypes import Array, DType, float_info, is_float, widen


def _longest(shape: Shape) -> int:
    return max((1, *shape))


def _differences(rng: Generator, shape: Shape, top: int) -> Array:
    """Small whole numbers whose sums along either of the last two axes stay small."""
    padded = (*shape[:-2], *(extent + 1 for extent in shape[-2:]))
    values = np.asarray(rng.integers(-top, top, padded, endpoint=True))
    for axis in range(len(shape))[-2:]:
        values = np.diff(values, axis=axis)
    return values


def _rare(rng: Generator, shape: Shape) -> Array:
    """True about once in a row and in every other column, and often at the ends of a long axis."""
    *leading, width = (max(extent, 1) for extent in shape or (1,))
    in_rows, in_columns = 1 / (width + 1), 1 / (math.prod(leading) + 1)
    chances = np.where(rng.random(shape[-1:]) < 0.5, in_rows, min(in_rows, in_columns))
    chances = np.broadcast_to(chances, shape).copy()
    if _longest(shape) > 8:
        np.moveaxis(chances, int(np.argmax(shape)), 0)[[0, -1]] = 0.25
    return np.asarray(rng.random(shape) < chances)


def _draw_cancelling(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return _differences(rng, shape, 4) if is_float(dtype) else integers().draw(rng, shape, dtype)


def _draw_factors(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Their products stay in range. Even integers would soon wrap to 0."""
    if not is_float(dtype):
        return np.asarray(integers().draw(rng, shape, dtype) | 1)
    exponents = _differences(rng, shape, 1) + rng.normal(0, _longest(shape) ** -0.5, shape)
    return np.asarray(np.exp2(exponents) * rng.choice([-1, 1], shape))


def _draw_offset(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A mean of 1e4, or the most at which 16 bits can hold a spread of 1."""
    return np.asarray(rng.normal(min(1e4, 0.5 / float(float_info(dtype).eps)), 1, shape))


def _draw_extreme(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Each row is huge or tiny, so that plain squares of it overflow or underflow."""
    info = float_info(dtype)
    sizes = [float(info.max) / (8 * math.sqrt(_longest(shape))), 16 * float(info.smallest_normal)]
    return np.asarray(rng.uniform(-1, 1, shape) * rng.choice(sizes, (*shape[:-1], 1)[: len(shape)]))


def _draw_sparse_specials(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Where every row has dozens, a NaN always wins."""
    usual = rng.integers(0, 9, shape).astype(dtype)
    return np.where(_rare(rng, shape), rng.choice(specials(dtype), shape), usual)


def spikes(height: Callable[[int], float] = math.sqrt) -> Distribution:
    """Noise, with rare values that outweigh all the rest along the longest axis."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        top = max(height(_longest(shape)), 2) if is_float(dtype) else 12
        peaks = rng.uniform(top, 2 * top, shape) * rng.choice([-1, 1], shape)
        values = np.where(_rare(rng, shape), peaks, rng.normal(size=shape))
        return values if is_float(dtype) else np.rint(4 * values) + 128 * (dtype.kind == "u")

    return Distribution("spikes", draw)


def mostly(truth: bool) -> Distribution:
    """With rare exceptions. A true value may be any but zero, and a false one either zero."""

    def draw(rng: Generator, shape: Shape, dtype: DType) -> Array:
        is_true = widen(specials(dtype)) != 0
        true, false = (rng.choice(specials(dtype)[mask], shape) for mask in (is_true, ~is_true))
        return np.where(_rare(rng, shape) != truth, true, false)

    return Distribution(f"mostly_{str(truth).lower()}", draw)


CANCELLING = Distribution("cancelling", _draw_cancelling)
FACTORS = Distribution("factors", _draw_factors)
OFFSET = Distribution("large_mean", _draw_offset)
EXTREME = Distribution("huge_or_tiny", _draw_extreme)
SPARSE_SPECIALS = Distribution("sparse_specials", _draw_sparse_specials)
