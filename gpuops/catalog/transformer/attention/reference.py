"""Attention from its definition, and how far a fused kernel may be from that."""

import math
from typing import NamedTuple

import numpy as np

from gpuops.catalog.common import finite_part
from gpuops.catalog.transformer.attention.kernels import PLAIN_STEP, scale_for
from gpuops.core.geometry import ceil_divide
from gpuops.engines.tensor_cores import as_aligned, mma_roundoffs
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff, roundoffs_of
from gpuops.numerics.dtypes import Array, DType, compute_dtype, float_info
from gpuops.numerics.tolerance import Tolerance


class _Heads(NamedTuple):
    """The inputs with a head for each of q's, and without the keys that no query sees."""

    q: Array
    k: Array
    v: Array
    is_visible: Array  # (queries, keys)
    scale: float

    @classmethod
    def of(cls, q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> "_Heads":
        (_, heads, queries, size), (_, _, keys, _) = q.shape, k.shape
        seen = min(keys, queries) if causal else keys
        k, v = (np.repeat(x[:, :, :seen], heads // max(x.shape[1], 1), axis=1) for x in (k, v))
        is_visible = np.tri(queries, seen, 0 if causal else seen, dtype=np.bool_)
        return cls(q, k, v, is_visible, scale_for(size, scale))

    def scores(self) -> Array:
        return np.where(self.is_visible, self.q @ self.k.swapaxes(2, 3) * self.scale, -np.inf)

    def gaps(self) -> Array:
        """Each score less its row's greatest. A row of -inf stays as it is."""
        scores = self.scores()
        peaks = scores.max(-1, keepdims=True, initial=-np.inf)
        return np.asarray(scores - np.where(peaks == -np.inf, 0, peaks))

    def sizes(self, dtype: DType) -> Array:
        """Of the terms of each q.k that is visible."""
        q, k = (_magnitudes(x, dtype) for x in (self.q, self.k))
        return np.where(self.is_visible, q @ k.swapaxes(2, 3), 0)


def _magnitudes(x: Array, dtype: DType) -> Array:
    return as_aligned(finite_part(x), dtype) if dtype.itemsize == 2 else np.abs(finite_part(x))


def _normalised(gaps: Array) -> Array:
    powers = np.exp(gaps)
    return np.asarray(powers / np.maximum(powers.sum(-1, keepdims=True), 1))  # 0 stays 0


def attention(q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> Array:
    heads = _Heads.of(q, k, v, causal, scale)
    return np.asarray(_normalised(heads.gaps()) @ heads.v)


def _depth(products: int, dtype: DType) -> float:
    """The roundoffs of a serial sum, with the reference's own."""
    own = mma_roundoffs(products) if dtype.itemsize == 2 else products
    return own + products * 2.0**-11


def _weight_errors(dtype: DType, heads: _Heads, gaps: Array) -> Array:
    """e: a weight is off by a factor of exp(e) at most.

    A score has the error of its dot product. Its gap g is rounded three times, whether it is taken
    at once or in steps from peak to peak. Each such step, one for a tile, costs an exponential.
    """
    u, size, tiles = roundoff(dtype), heads.q.shape[-1], ceil_divide(gaps.shape[-1], PLAIN_STEP)
    sizes, least = heads.sizes(dtype), min_subnormal(dtype)
    of_score = abs(heads.scale) * (_depth(size, dtype) * u * sizes + size * least) + least * sizes
    # The scale itself is rounded too, and in float64 that is one more: a root and a division.
    of_gap = (3 + (dtype == np.float64)) * u * np.abs(finite_part(gaps))
    of_exp = max(tiles, 1) * roundoffs_of("exp", compute_dtype(dtype)) * u
    return np.asarray(of_score + of_gap + of_exp + _weight_roundoff(dtype))


def _weight_roundoff(dtype: DType) -> float:
    """Tensor cores take their weights in the inputs' dtype."""
    return float(float_info(dtype).eps) / 2 if dtype.itemsize == 2 else 0


def _spread(weights: Array, v: Array, y: Array) -> Array:
    """Σ weight |v - y|, column by column, which takes no more memory than the weights do."""
    found = np.empty_like(y)
    for column in range(y.shape[-1]):
        distances = np.abs(v[..., None, :, column] - y[..., column, None])
        found[..., column] = np.einsum("...k,...k->...", weights, distances)
    return found


def _bound(dtype: DType, q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> Array:
    """With the weights p off by factors t, the mean y moves by Σ p (t - 1) (v - y) / Σ p t.

    That holds for errors of any size, so it does for huge scores. It is also within Σ p' |v - y|,
    where p' is the largest share that a key can get. The two sums then add their roundings, with
    one for each rescaling and two for the division. A kernel may total its weights before it
    rounds them, as FlashAttention does, which costs one such rounding of y.
    """
    heads, u = _Heads.of(q, k, v, causal, scale), roundoff(dtype)
    gaps, values = heads.gaps(), finite_part(heads.v)
    errors, y = _weight_errors(dtype, heads, gaps), _normalised(gaps) @ values
    least_total = np.logaddexp.reduce(gaps - errors, -1, keepdims=True, initial=-np.inf)
    shares = np.where(gaps == -np.inf, 0, np.exp(np.minimum(gaps + errors - least_total, 100)))
    moved, shares = _spread(shares * -np.expm1(-errors), values, y), np.minimum(shares, 1)
    if (errors > 1).any():
        moved = np.minimum(moved, _spread(shares, values, y))

    keys, magnitudes = gaps.shape[-1], _magnitudes(values, dtype)
    tiles = ceil_divide(keys, PLAIN_STEP)
    depth = _depth(keys, dtype) + tiles
    # In plain arithmetic a lane totals 4 keys of each tile, and a tree joins 8 lanes.
    of_total = 2 + (depth if dtype.itemsize == 2 else min(depth, 5 * tiles + 3))
    rounded = u * (depth * (shares @ magnitudes) + of_total * (np.abs(y) + moved))
    rounded += _weight_roundoff(dtype) * np.abs(y)

    # A weight may underflow, and so may its product with v.
    lost = _faintest(dtype) * (1 if dtype != np.float16 else _weight_roundoff(dtype) + depth * u)
    underflow = lost * (heads.is_visible @ magnitudes + keys * np.abs(y))
    return np.asarray(moved + rounded + underflow + 2 * keys * min_subnormal(dtype))


def _faintest(dtype: DType) -> float:
    """The least weight that keeps its digits, where the greatest is 1."""
    return float(float_info(dtype).smallest_normal)


def _may_leak(q: Array, k: Array, v: Array, scale: float | None) -> Array:
    """Through a causal mask that is added to the scores, or that leaves v a weight of 0."""
    whole = _Heads.of(q, k, v, False, scale)
    is_masked = ~np.tri(*whole.is_visible.shape, dtype=np.bool_)
    of_scores = (is_masked & ~(whole.scores() < np.inf)).any(-1, keepdims=True)
    return np.asarray(of_scores | _meets(is_masked, ~np.isfinite(whole.v)))


def _meets(keys: Array, values: Array) -> Array:
    """For each result, whether one of these keys has one of these values."""
    return np.asarray(keys @ values.astype(np.float32) > 0)


def _exempt(dtype: DType, q: Array, k: Array, v: Array, causal: bool, scale: float | None) -> Array:
    """Where a dot product or the weighted sum may overflow, and where 0 may multiply a NaN or an
    infinity of v. Also where the mask hides such a value, on which PyTorch's back ends disagree."""
    heads = _Heads.of(q, k, v, causal, scale)
    gaps, half_top = heads.gaps(), float(float_info(compute_dtype(dtype)).max) / 2
    score_overflows = (heads.sizes(dtype) > half_top / 2).any(-1, keepdims=True)
    sum_overflows = heads.is_visible @ np.abs(finite_part(heads.v)) > half_top

    errors = _weight_errors(dtype, heads, gaps).max(-1, keepdims=True, initial=0)
    is_faint = gaps - 2 * errors < math.log(_faintest(dtype))
    may_vanish = _meets(is_faint, ~np.isfinite(heads.v))
    sees_nan = _meets(heads.is_visible, np.isnan(heads.v))
    is_nan = sees_nan | np.isnan(gaps).any(-1, keepdims=True)
    is_open = score_overflows | sum_overflows | may_vanish
    return np.asarray((is_open | (causal and _may_leak(q, k, v, scale))) & ~is_nan)


TOLERANCE = Tolerance(
    ulp=1,
    bound=_bound,
    exempt=_exempt,
    signed_zero=False,
    reason="each weight's error, from its score's, times its value's distance from the result; "
    "and the roundings of two sums",
)
