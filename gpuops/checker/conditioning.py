"""How far honest rounding can move a result, judged by moving the reference's inputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import compress

import numpy as np

from gpuops.checker.reference import Reference
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, compute_dtype, float_info, is_float, is_float8, widen

Direction = Callable[[Array, int], Array]  # takes an input and its position


def _away_from_the_mean(x: Array, _: int) -> Array:
    return np.asarray(np.nan_to_num(np.sign(x - x.mean(-1, keepdims=True))) if x.ndim else 1)


def _at_random(draw: int, x: Array, position: int) -> Array:
    return _signs(draw, position, max(x.size, _USUAL_SIZE))[: x.size].reshape(x.shape)


@lru_cache(maxsize=128)
def _signs(draw: int, position: int, count: int) -> Array:
    rng = generator(0, position).spawn(draw + 1)[draw]
    return np.asarray(2 * rng.integers(0, 2, count) - 1, np.int8)


_USUAL_SIZE = 1 << 15  # smaller inputs share one draw of signs
# The directions in which an input moves. The first three are the worst for most sums.
PATTERNS: list[Direction] = [
    lambda x, _: np.ones(x.shape),
    lambda x, _: np.nan_to_num(np.sign(x)),
    _away_from_the_mean,
    *(partial(_at_random, draw) for draw in range(6)),
]
# With many dimensions, a check meets more results for which six draws all fall short.
_MORE_PATTERNS: list[Direction] = [partial(_at_random, draw) for draw in range(6, 24)]


def sum_length(inputs: Sequence[Array], exact: Array) -> int:
    """The most terms that a result is likely to have."""
    return max(max(*x.shape, x.size // exact.size, 1) for x in inputs)


def product_count(reference: Reference, inputs: Sequence[Array], output: int, most: int) -> int:
    """The products in one result that are not zero: K of a GEMM, however long M and N are.

    An input gives a result as many terms as one of its elements reaches results, times its elements
    for each result. That overcounts where one sum feeds another, as with attention's keys. So a
    count past `most` holds only if a second input, the other factor, has it too.
    """
    wide, movable = as_floats(inputs)
    wide = [np.where(np.isfinite(x), x, 1) if x.dtype.kind == "f" else x for x in wide]
    if not (plain := reference.attempt(wide)):
        return most
    before, counts = widen(plain[output]), [0.0, 0.0]

    def reach(position: int, element: int) -> int:
        marked = wide[position].copy()
        marked.flat[element] = np.nan
        results = reference.attempt([*wide[:position], marked, *wide[position + 1 :]])
        if not results or results[output].shape != before.shape:
            return 0
        return int(((widen(results[output]) != before) & ~np.isnan(before)).sum())

    for position, x in compress(enumerate(wide), movable):
        if x.size > 1:
            if not (reached := max(reach(position, at) for at in {0, x.size // 2, x.size - 1})):
                return most  # those are unused, as in a paged cache, but others may not be
            counts.append(reached * np.count_nonzero(x) / before.size)
    *_, second, largest = sorted(counts)
    return math.ceil(min(largest, max(most, second)))


def accumulation_bounds(
    reference: Reference,
    inputs: Sequence[Array],
    output: int,
    exact: Array,
    length: int,
    is_biased: bool,
    further: float = 0,
) -> Iterator[tuple[Array, Array]]:
    """The error allowed to each element, and where the inputs determine no result at all.

    Both grow from one pair to the next, so a result that passes an early one passes the last.

    The roundings of n terms mostly cancel, and leave about sqrt(n). Among terms that are alike
    they fall the same way, and add up to n / 2. The result may move as far as it does when the
    inputs move by that many, and by that many of its own size and of its row's. `further` adds to
    that share.
    """
    floats = [
        dtype for dtype in (*(x.dtype for x in inputs), reference.dtypes[output]) if is_float(dtype)
    ]
    eps = max(float(float_info(compute_dtype(dtype)).eps) for dtype in floats)
    share = eps * max(4 * math.sqrt(length), length / 2 * is_biased) + further

    wide, movable = as_floats(inputs)
    moved, is_open = np.zeros(exact.shape), np.zeros(exact.shape, bool)
    sizes = np.where(np.isfinite(exact), np.abs(exact), 0).astype(np.float64)
    if _has_rows(exact, inputs):
        row = row_sizes(exact, inputs)
        for x in [x for x in wide if x.shape == exact.shape][:1]:
            row = row * (1 + _mean_over_spread(x.astype(np.float64)))
            row = np.where((exact == 0) & (x == -np.inf), 0, row)  # masked out means out
        sizes = sizes + row
        # Once a row has a NaN, right ways to compute it differ on which infinities survive.
        is_open |= np.isinf(exact) & np.isnan(exact).any(-1, keepdims=True)
    yield np.asarray(share * sizes), is_open

    steps = [np.nan_to_num(np.abs(x) + _median_size(x), posinf=0) * share for x in wide]
    for patterns in (PATTERNS[:2], PATTERNS[2:], _MORE_PATTERNS):
        for pattern in patterns:
            nearby = [
                np.asarray(x + pattern(x, position) * step) if moves else x
                for position, (x, step, moves) in enumerate(zip(wide, steps, movable, strict=True))
            ]
            if (results := reference.attempt(nearby)) and results[output].shape == exact.shape:
                change = np.abs(results[output] - exact.astype(np.float64))
                moved = np.maximum(moved, np.where(np.isfinite(change), change, 0))
                is_open = is_open | np.isnan(exact) & np.isfinite(results[output])
        yield np.asarray(moved + share * sizes), is_open


def row_sizes(exact: Array, inputs: Sequence[Array]) -> Array:
    """The root mean square of each row, or 0 for results that have none."""
    if not _has_rows(exact, inputs):
        return np.zeros(())
    sizes = np.where(np.isfinite(exact), np.abs(exact), 0).astype(np.float64)
    return np.asarray(np.hypot.reduce(sizes, -1, keepdims=True) / math.sqrt(exact.shape[-1]))


def _median_size(x: Array) -> float:
    finite = np.abs(x[np.isfinite(x)])
    return float(np.median(finite)) if finite.size else 0.0


def _has_rows(exact: Array, inputs: Sequence[Array]) -> bool:
    return exact.ndim > 1 or (exact.ndim == 1 and exact.shape == inputs[0].shape)


def _mean_over_spread(rows: Array) -> Array:
    """A rounded mean shifts a whole centred row by this many roundoffs, as no moved input does."""
    ratio = np.abs(rows.mean(-1, keepdims=True)) / rows.std(-1, keepdims=True)
    return np.where(ratio < 1e7, ratio, 0)


def cancellation_bound(
    reference: Reference, inputs: Sequence[Array], output: int, exact: Array
) -> Array:
    """What a few roundings of a term can do, where a result is far smaller than its terms.

    An elementwise result is that near a zero of its formula. For one that has no row to be
    measured against, such as a loss, the terms are taken to be as large as the inputs.
    """
    wide, movable = as_floats(inputs)
    if not reference.is_elementwise:
        share = 4 * float(float_info(compute_dtype(reference.dtypes[output])).eps)
        sizes = (np.abs(x[np.isfinite(x)]).max(initial=0) for x in compress(wide, movable))
        return np.full(exact.shape, 0 if _has_rows(exact, inputs) else share * max(sizes))
    dtype = compute_dtype(own) if is_float8(own := reference.dtypes[output]) else own
    share, bound = 4 * float(float_info(dtype).eps), np.zeros(exact.shape)

    def scaled(position: int, factor: float) -> Array:
        nearby = [np.asarray(x * factor) if i == position else x for i, x in enumerate(wide)]
        return results[output] if (results := reference.attempt(nearby)) else exact

    for position in compress(range(len(inputs)), movable):
        is_near_zero = np.sign(scaled(position, 0.5)) != np.sign(scaled(position, 1.5))
        for step in (-share, share):
            # Measured between two moved inputs, so that a jump at this very one does not count.
            change = 2 * np.abs(scaled(position, 1 + step) - scaled(position, 1 + step / 2))
            bound = np.maximum(bound, np.where(is_near_zero & np.isfinite(change), change, 0))
    return bound


def as_floats(inputs: Sequence[Array]) -> tuple[list[Array], list[bool]]:
    """And which may move. Beside floats, integers are taken for indices, which nothing rounds."""
    movable = [is_float(x.dtype) for x in inputs]
    movable = movable if any(movable) else [True] * len(inputs)
    pairs = zip(inputs, movable, strict=True)
    return [widen(x).astype(np.float64) if moves else x for x, moves in pairs], movable
