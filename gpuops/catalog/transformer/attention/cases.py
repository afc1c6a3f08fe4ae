"""The shapes and the data that attention is tried on."""

from collections.abc import Sequence

import numpy as np

from gpuops.core.spec import Shape
from gpuops.numerics.distributions import Generator, Joint, normal, uniform
from gpuops.numerics.dtypes import Array, DType, float_info
from gpuops.opdef.inputs import Setup

_MAX_LENGTH = 300


def _setup(
    queries: int,
    keys: int,
    size: int,
    value_size: int | None = None,
    heads: Shape = (1, 1, 1),
    batches: Shape = (1, 1, 1),
    **attrs: object,
) -> Setup:
    """`heads` and `batches` are those of q, k and v."""
    matrices = (queries, size), (keys, size), (keys, size if value_size is None else value_size)
    shapes = [(b, h, *matrix) for b, h, matrix in zip(batches, heads, matrices, strict=True)]
    return Setup(*shapes, **attrs)


def setups(shape: Shape) -> list[Setup]:
    """A tier's shape gives the lengths. Sizes stay small here, since the edges vary them."""
    if len(shape) == 2 and max(shape) > _MAX_LENGTH and shape[0] * shape[1] < 2000:
        return [_setup(shape[0], shape[1], 1), _setup(shape[1], shape[0], 1)]  # long sums
    if len(shape) not in (1, 2) or max(shape) > _MAX_LENGTH:
        return []
    if len(shape) == 1:
        (length,) = shape
        return [_setup(length, length, 8, causal=True), _setup(3, length, 8), _setup(length, 5, 8)]
    queries, keys = shape
    if queries * keys > 1000:
        # Every kind of data comes here, and must cross from one tile of keys to the next.
        length = max(queries // 4, 64) + 3
        return [
            _setup(keys + 3, length, 8),
            _setup(keys, 2 * length, 8, heads=(2, 1, 1)),
            _setup(length + 5, length, 5, 3, causal=True),
        ]
    # Gradients come here, and each element of an input costs them four calls of the reference.
    return [
        _setup(queries, keys // 2, 3, 4, heads=(2, 1, 1), batches=(2, 2, 2)),
        _setup(queries, keys, 2, 1, heads=(4, 2, 1), batches=(2, 1, 2)),
        _setup(keys + 51, keys + 47, 1, causal=True),
        _setup(queries, keys + 50, 1, 2, batches=(1, 2, 1)),
    ]


EDGES = (
    # Whole tiles; then a ragged last tile of each kind, with the diagonal leaving by either side.
    _setup(128, 128, 64, causal=True),
    _setup(131, 67, 24, 40, causal=True),
    _setup(67, 131, 33, 7, causal=True),
    # One step of decoding, and a value that is wider than a block's share in float64.
    _setup(1, 200, 128, heads=(4, 2, 2)),
    _setup(35, 65, 72, 104),
    # Empty axes.
    _setup(3, 4, 0, 8),
    _setup(3, 4, 8, 0),
    _setup(3, 4, 8, heads=(0, 2, 0)),
    _setup(3, 4, 8, batches=(0, 1, 0)),
)
LARGE = (
    # The largest size on tensor cores, and one past it.
    _setup(70, 70, 256, causal=True),
    _setup(65, 130, 192, 128, heads=(2, 1, 1)),
    _setup(9, 40, 257, 260),
    _setup(3, 20_000, 16),
    _setup(1000, 1000, 16, causal=True),
)


def _typical(rng: Generator, shapes: Sequence[Shape]) -> list[Array]:
    return [rng.normal(0, 1, shape) for shape in shapes]


def _draw_far_below(
    rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]
) -> list[Array]:
    """Every q.k is near -500,000, which a finite mask or a peak that starts at 0 cannot survive.
    They are whole numbers, so that the gradients can be held to their usual tolerance."""
    q, k = (rng.integers(-1, 2, shape).astype(float) for shape in shapes[:2])
    q[..., :1], k[..., :1] = 8192, -64
    return [q, k, rng.uniform(1, 2, shapes[2])]


def _draw_rising(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    """Scores climb along the keys for some queries and fall for others, so peaks keep moving."""
    q, k, v = _typical(rng, shapes)
    k[..., :1] += np.linspace(-12, 12, k.shape[2])[:, None]
    return [q, k, v]


def _draw_scaled(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    """Each column of v has a magnitude of its own, and so has each of q, which k's undoes."""
    (q, k, v), info = _typical(rng, shapes), float_info(dtypes[0])
    reach = min(int(info.maxexp) - 4, 100)
    of_q, of_v = (2.0 ** rng.integers(-n, n, x.shape[-1]) for x, n in ((q, reach // 8), (v, reach)))
    return [q * of_q, k / of_q, v * of_v]


def _draw_unusual(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    """A few values that are not finite, where they spoil some results and leave others."""
    q, k, v = _typical(rng, shapes)
    if min(q.shape[2:]) > 2 and k.shape[2] > 2:
        # Half the queries get scores of -inf from these keys, and the others +inf.
        k[..., 0] = np.where(rng.random(k.shape[:-1]) < 0.5, -np.inf, k[..., 0])
        q[:, :1, 1, 1] = np.nan
        v[:, :, -1, 1:2], v[:, :, 1, 2:3] = np.inf, np.nan
    return [q, k, v]


DOMAINS = (
    {"v": uniform(0, 2)},  # no result is near 0, so the tolerance is a few of its own ULPs
    normal(),
    Joint("far_below", _draw_far_below),
    Joint("rising", _draw_rising),
    Joint("scaled", _draw_scaled),
    Joint("not_finite", _draw_unusual),
)
