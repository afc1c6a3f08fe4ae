"""max_pool2d and avg_pool2d, by PyTorch's rules."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuops.catalog.common import maximum, whole_numbers
from gpuops.catalog.contraction.bounds import Roundings, rounding_error
from gpuops.catalog.contraction.pooling_kernels import (
    PATHS,
    bind_pool,
    bind_pool_gradient,
    path_for,
    team_for,
)
from gpuops.catalog.contraction.windows import (
    Pair,
    Slide,
    four_axes,
    image_for,
    pair_attr,
    slides,
)
from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import BoundKernel
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.errors import InvalidAttributeError
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.distributions import Distribution, normal, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated


def _window(
    image: Shape,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    ceil_mode: bool,
    dilation: Pair = 1,
    count_include_pad: bool = False,
) -> list[Slide]:
    window = slides(image, kernel_size, stride or kernel_size, padding, dilation, ceil_mode)
    if any(slide.padding > slide.size // 2 for slide in window):
        raise InvalidAttributeError(
            f"padding must be at most half of kernel_size, but they are {padding} and {kernel_size}"
        )
    return window


def _shape(x: TensorSpec, **attrs: Any) -> TensorSpec:
    image = four_axes("x", x)
    return TensorSpec((*image[:2], *(slide.results for slide in _window(image, **attrs))), x.dtype)


def _path(x: Tensor, out: Tensor, **attrs: Any) -> str:
    return path_for(_window(x.shape, **attrs), x, out)


def _bind(pool: str, x: Tensor, out: Tensor, **attrs: Any) -> BoundKernel:
    return bind_pool(pool, _window(x.shape, **attrs), x, out, attrs.get("count_include_pad", False))


def _gradient(pool: str, x: Tensor, dout: Tensor, dx: Tensor, **attrs: Any) -> None:
    window, counts_padding = _window(x.shape, **attrs), attrs.get("count_include_pad", False)
    bind_pool_gradient(pool, window, x, dout, dx, counts_padding)()


def _pooled(
    x: Array,
    window: list[Slide],
    neutral: float,
    reduce: Callable[[Array], Array],
    combine: Callable[[Array, Array], Array],
) -> Array:
    """Along the last axis, and then along the one before it."""
    for slide in reversed(window):
        out = np.full((*x.shape[:-1], slide.results), neutral, x.dtype)
        for results, taps, inputs in slide.overlaps():
            part = x[..., inputs] if taps.stop - taps.start == 1 else reduce(x[..., inputs])
            out[..., results] = combine(out[..., results], part)
        x = out.swapaxes(2, 3)
    return x


def _largest(rows: Array) -> Array:
    """With -0 below +0."""
    top = rows.max(axis=-1, keepdims=True)
    is_negative = np.signbit(rows).all(axis=-1, keepdims=True)
    return np.asarray(np.where(is_negative, top, np.abs(top)))


def _max_pool2d(x: Array, **attrs: Any) -> Array:
    return _pooled(x, _window(x.shape, **attrs), -np.inf, _largest, maximum)


def _avg_pool2d(x: Array, count_include_pad: bool, **attrs: Any) -> Array:
    def lengths(slide: Slide) -> Array:
        margin, starts = slide.padding * count_include_pad, slide.starts
        first = np.arange(starts.start, starts.stop, starts.step)
        stop = np.minimum(first + slide.size, slide.extent + margin)
        return np.asarray(stop - np.maximum(first, -margin), x.dtype)

    window = _window(x.shape, **attrs)
    sums = _pooled(x, window, 0, partial(np.sum, axis=-1, keepdims=True), np.add)
    return np.asarray(sums / np.outer(*map(lengths, window)))


def _error_bound(dtype: DType, x: Array, **attrs: Any) -> Array:
    """A term passes through its thread's sum and the team's tree, and then four more roundings.

    Those are of the divisor's two factors, of their product, and of the quotient.
    """
    window = _window(x.shape, **attrs)
    taps, team = [min(slide.size, slide.extent) for slide in window], team_for(window)
    own = math.prod(map(ceil_divide, taps, team))
    depth = own - 1 + int(math.log2(math.prod(team))) + 4
    sizes = _avg_pool2d(np.abs(x), **attrs)
    return rounding_error(dtype, sizes, Roundings(math.prod(taps) + 4, depth))


def _shapes(special: dict[str, Any], shape: Shape) -> list[Setup]:
    """`special` holds the attribute that only one of the two operators has."""
    if not shape:
        return []
    x = image_for(shape)
    if x[2] == 1:
        return [Setup(x, kernel_size=(1, 3), stride=2, padding=(0, 1), ceil_mode=True)]
    if x[3] <= 3:  # for special values: windows so small that NaN does not hide all the others
        first = Setup(x, kernel_size=(2, 1), stride=1)
    else:
        first = Setup(x, kernel_size=3, stride=2, padding=1)
    return [
        first,
        Setup(x, kernel_size=2, ceil_mode=True),
        Setup(x, kernel_size=(2, 4), stride=(2, 3), padding=(1, 2), ceil_mode=True, **special),
    ]


def _pool(
    name: str, pool: str, attr: Attr, special: dict[str, Any], *edges: Setup, **rest: Any
) -> Templated:
    return Templated(
        name,
        prepare=partial(_bind, pool),
        shape_rule=_shape,
        inputs=["x"],
        dtypes=FLOATS,
        attrs={
            "kernel_size": pair_attr(doc="the window's height and width"),
            "stride": pair_attr(None, doc="from one window to the next; None for kernel_size"),
            "padding": pair_attr(0, minimum=0, doc="on each side, at most half of kernel_size"),
            "ceil_mode": Attr(bool, False, doc="keeps a last window that overhangs"),
            **dict.fromkeys(special, attr),
        },
        gradient=partial(_gradient, pool),
        shapes=partial(_shapes, special),
        edges=[
            # The largest window of one thread, the smallest of a team, and one of several warps.
            Setup((1, 2, 9, 33), kernel_size=(1, 31), stride=1, padding=(0, 15)),
            Setup((2, 3, 11, 13), kernel_size=(8, 4), stride=3, padding=2, **special),
            Setup((1, 5, 19, 23), kernel_size=(17, 19), stride=5, padding=8, ceil_mode=True),
            # A whole block, whose threads go round several times each way.
            Setup((1, 3, 7, 801), kernel_size=(7, 801)),
            *edges,
        ],
        later_edges=[
            # Windows with gaps between them are not staged. One is a warp's, and one a block's.
            Setup((1, 2, 7, 15), kernel_size=6, stride=7, padding=1),
            Setup((1, 1, 17, 39), kernel_size=(17, 19), stride=20),
        ],
        large=[Setup((1, 2, 701, 703), kernel_size=(701, 703))],
        paths=PATHS,
        path_of=_path,
        inputs_at=lambda index, shape: [index[:2]],
        **rest,
    )


MAX_POOL2D = _pool(
    "max_pool2d",
    "Maximum",
    pair_attr(1, doc="from one tap to the next"),
    {"dilation": (2, 1)},
    # Taps that step over the whole image, and a team on a dilated window.
    Setup((1, 2, 2, 9), kernel_size=2, stride=1, padding=1, dilation=3),
    Setup((1, 2, 21, 40), kernel_size=(6, 11), stride=4, padding=(3, 5), dilation=(2, 3)),
    doc="The largest element of each window of NCHW images. NaN propagates.",
    reference=_max_pool2d,
    domain=[
        normal(),
        uniform(-5, -1),  # below a padding of zeros
        Distribution("zeros", lambda rng, shape, _: rng.choice([0.0, -0.0, -0.0, -1, -1], shape)),
    ],
    tolerance=EXACT,
)
AVG_POOL2D = _pool(
    "avg_pool2d",
    "Average",
    Attr(bool, True, doc="whether the padding counts in the divisor"),
    {"count_include_pad": False},
    # The last window overhangs the padding, and that part never counts.
    Setup((1, 2, 6, 6), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    doc="The mean of each window of NCHW images.",
    reference=_avg_pool2d,
    reference_in="extended",
    domain=[normal(), uniform(1, 5), whole_numbers(-2, 2)],
    tolerance=Tolerance(
        ulp=1,
        bound=_error_bound,
        signed_zero=False,
        reason="the error of the sum, from its depth and the size of its terms",
    ),
)
