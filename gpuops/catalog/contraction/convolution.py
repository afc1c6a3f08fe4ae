"""conv2d, by PyTorch's rules."""

import itertools
import math
from typing import Any

import numpy as np

from gpuops.catalog.contraction import convolving
from gpuops.catalog.contraction.bounds import (
    DOMAINS,
    TF32,
    Roundings,
    gemm_roundings,
    sum_of_products,
)
from gpuops.catalog.contraction.depthwise import is_depthwise
from gpuops.catalog.contraction.gemm import split_k
from gpuops.catalog.contraction.implicit_gemm import padded_depth
from gpuops.catalog.contraction.tiles import TILE_NAMES
from gpuops.catalog.contraction.windows import Slide, four_axes, image_for, pair_attr, slides
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import MAX_ELEMENTS, UNKNOWN, Shape, TensorSpec
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import FLOATS, Array, DType
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated


def _shape(
    x: TensorSpec,
    weight: TensorSpec,
    bias: TensorSpec | None,
    groups: int,
    tf32: bool,
    **steps: Any,
) -> TensorSpec:
    image = four_axes("x", x)
    filters, per_group, *size = four_axes("weight", weight, "filters, C / groups, height, width")
    if bias is not None:
        both = same_shape("the bias's shape and weight's first extent", bias.shape, (filters,))
        (filters,) = both or (filters,)
    for count, what in ((image[1], "channels of x"), (filters, "filters")):
        if count != UNKNOWN and count % groups:
            raise ShapeError(f"the {count} {what} do not divide into {groups} groups")
    if UNKNOWN not in (image[1], per_group) and image[1] != per_group * groups:
        raise ShapeError(
            f"x has {image[1]} channels, but weight with groups={groups} takes {per_group * groups}"
        )
    window = slides(image, size, **steps)
    return TensorSpec((image[0], filters, *(slide.results for slide in window)), x.dtype)


def _im2col_gemm(x: Array, weight: Array, window: list[Slide]) -> Array:
    """The axes of x are (N, groups, C, H, W), and weight's (groups, filters, C, height, width)."""
    out = np.zeros((len(x), *weight.shape[:2], *(slide.results for slide in window)), x.dtype)
    for rows, columns in itertools.product(*(slide.overlaps() for slide in window)):
        taps, part = weight[..., rows.taps, columns.taps], out[..., rows.results, columns.results]
        (height, width), (down, across) = part.shape[3:], taps.shape[3:]
        patches = x[..., rows.inputs, columns.inputs]
        patches = patches.reshape(*x.shape[:3], down, height, across, width).swapaxes(4, 5)
        depth = math.prod(taps.shape[2:])
        matrix = patches.reshape(*x.shape[:2], depth, height * width)
        part += (taps.reshape(*taps.shape[:2], depth) @ matrix).reshape(part.shape)
    return out


def _conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    groups: int,
    tf32: bool = False,
    **steps: Any,
) -> Array:
    (images, channels, *area), (filters, per_group, *size) = x.shape, weight.shape
    window = slides(x.shape, size, **steps)
    if channels != per_group * groups or filters % groups:
        raise ValueError(f"{x.shape} and {weight.shape} do not make {groups} groups")
    x = x.reshape(images, groups, per_group, *area)
    weight = weight.reshape(groups, filters // groups, per_group, *size)
    out = _im2col_gemm(x, weight, window)
    # The padding holds zeros, which add nothing unless their weight is infinite or NaN.
    if (non_finite := (~np.isfinite(weight)).any(axis=2, keepdims=True)).any():
        met = _im2col_gemm(np.ones((1, groups, 1, *area)), non_finite.astype(float), window)
        out = np.where(met < non_finite.sum(axis=(3, 4), keepdims=True)[:, :, 0], np.nan, out)
    out = out.reshape(images, filters, *out.shape[3:])
    if bias is None:
        return out
    if bias.shape != (filters,):
        raise ValueError(f"a bias of shape {bias.shape} does not suit {filters} filters")
    return np.asarray(out + bias[:, None, None])


def _roundings(
    dtype: DType, x: Array, weight: Array, bias: Array | None, groups: int, tf32: bool, **steps: Any
) -> Roundings:
    """Those of the products, and one for the bias. A depthwise filter is one chain of FMAs."""
    terms, extra = math.prod(weight.shape[1:]), bias is not None
    down, across = slides(x.shape, weight.shape[2:], **steps)
    if is_depthwise(groups, weight.shape[1], across, dtype):
        return Roundings(terms + extra, terms + extra)
    span = padded_depth(weight.shape, dtype)
    split = split_k(len(x) * len(weight) * down.results * across.results, span)
    total, depth, inputs = gemm_roundings(dtype, tf32, terms, span, split)
    return Roundings(total + extra, depth + extra, inputs)


def _shapes(shape: Shape) -> list[Setup]:
    if not shape or max(shape) > 1 << 17:
        return []
    n, c, height, width = x = image_for(shape)
    if 0 in shape:  # no images, no channels or no filters
        return [Setup(x, (3, c, 2, 2), (3,)), Setup((1, 2, 3, 3), (0, 2, 2, 2))]
    if height == 1:
        return [Setup(x, (3, c, 1, 3), padding=(0, 1))]
    if width <= 3:  # for special values: sums so short that NaN does not hide all the others
        return [Setup(x, (17, c, 1, 1), (17,)), Setup(x, (18, 1, 1, 2), padding=1, groups=c)]
    return [
        Setup(x, (5, c, 3, 3), (5,), padding=1),
        Setup(x, (4, c, 2, 3), stride=(2, 3), padding=(2, 1), dilation=(1, 2)),
        Setup((n, 3 * c, height, width), (6, c, 2, 1), (6,), stride=(1, 2), groups=3),
    ]


CONV2D = Templated(
    "conv2d",
    doc="Cross-correlates NCHW images with filters, and adds a bias for each filter if given.",
    prepare=convolving.bind_conv2d,
    shape_rule=_shape,
    inputs=["x", "weight", Input("bias", kind="optional")],
    dtypes=FLOATS,
    attrs={
        "stride": pair_attr(1, doc="from one window to the next"),
        "padding": pair_attr(0, minimum=0, doc="zeros on each side"),
        "dilation": pair_attr(1, doc="from one tap to the next"),
        "groups": Attr(
            int, 1, minimum=1, maximum=MAX_ELEMENTS, doc="each filter sees one group's channels"
        ),
        "tf32": TF32,
    },
    reference=_conv2d,
    reference_in="extended",
    domain=DOMAINS,
    tolerance=sum_of_products(_conv2d, _roundings),
    gradient={
        "x": convolving.image_gradient,
        "weight": convolving.weight_gradient,
        "bias": convolving.bias_gradient,
    },
    shapes=_shapes,
    edges=[
        # Small tiles: whole ones with vectors, and ragged ones in each of two groups.
        Setup((2, 4, 5, 9), (32, 4, 2, 2), (32,)),
        Setup((3, 6, 5, 7), (70, 3, 3, 3), (70,), padding=1, groups=2),
        # Large tiles, ragged both ways.
        Setup((2, 32, 8, 9), (16 * 136, 2, 3, 4), (16 * 136,), padding=(1, 2), groups=16),
        # One filter for each channel, windows that miss the image, and one that covers it.
        Setup((2, 5, 6, 6), (5, 1, 3, 3), stride=2, groups=5),
        Setup((1, 2, 3, 4), (3, 2, 2, 2), (3,), stride=2, padding=5, dilation=(2, 3)),
        Setup((1, 3, 9, 11), (2, 3, 9, 11)),
    ],
    later_edges=[
        # Split-K, with slices that go round all the stages of the tensor cores' pipeline.
        Setup((1, 64, 5, 6), (9, 64, 3, 3), (9,), padding=1, tf32=True),
        # Depthwise on whole vectors, with two filters for each channel.
        Setup((2, 3, 5, 16), (6, 1, 3, 3), (6,), padding=1, groups=3),
    ],
    large=[
        Setup((2, 24, 45, 46), (129, 24, 3, 3), (129,), padding=1),  # large tiles, all stages
        Setup((2, 15, 45, 46), (129, 15, 3, 3), padding=1, tf32=True),
        Setup((2, 130, 9, 9), (70, 130, 3, 3), (70,), stride=2),  # split-K with a bias
        Setup((1, 3, 4, 99), (3, 1, 2, 3), dilation=(1, 40), groups=3),  # too wide for registers
        Setup((3, 5, 57, 49), (67, 5, 3, 3), (67,), padding=1),  # large tiles without vectors
        Setup((1, 65_537, 1, 2), (65_537, 1, 1, 2), groups=65_537),  # past a grid's y or z
    ],
    paths=[*TILE_NAMES, "sliced", "depthwise"],
    path_of=convolving.path_of_conv2d,
    inputs_at=lambda index, *shapes: [index[:1], *[index[1:2]] * len(shapes[1:])],
)
