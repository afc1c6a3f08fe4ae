"""conv2d, by PyTorch's rules."""

import itertools
import math
from typing import Any

import numpy as np

from gpuops.catalog.common import NO_GRADIENT_YET
from gpuops.catalog.contraction.bounds import DOMAINS, Roundings, sum_of_products
from gpuops.catalog.contraction.tiles import (
    TILE_NAMES,
    Tile,
    choose_tile,
    has_vectors,
    layout_of,
    tile_axes,
    tiled_kernel,
)
from gpuops.catalog.contraction.windows import (
    Slide,
    four_axes,
    image_for,
    pair_attr,
    placements,
    slides,
    window_fields,
    window_index_bits,
)
from gpuops.core.geometry import grid_of
from gpuops.core.kernel import Step, in_turn
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import MAX_ELEMENTS, UNKNOWN, Shape, TensorSpec
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Dimension, Operand, count_of, merged, pack_indices, pack_walk
from gpuops.engines.elementwise import bind_copy
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import FLOATS, Array
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input, Setup
from gpuops.opdef.templated import Templated


def _shape(
    x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None, groups: int, **steps: Any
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
    x: Array, weight: Array, bias: Array | None = None, *, groups: int, **steps: Any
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


def _roundings(results: int, x: Array, weight: Array, bias: Array | None, **_: Any) -> Roundings:
    """One for each fused multiply-add, and one for the bias."""
    count = math.prod(weight.shape[1:]) + (bias is not None)
    return Roundings(count, count)


def _tile(out: Tensor, groups: int) -> Tile:
    filters = out.shape[1]
    return choose_tile(out.dtype, filters // groups, out.size // filters, groups)


def _tap_stride(weight: Operand) -> int | None:
    """From each of a filter's taps to the next, if that is always the same."""
    dense = contiguous_strides(weight.tensor.shape)
    strides = zip(dense[1:], weight.strides[1:], strict=True)
    axes = merged(list(map(Dimension, weight.tensor.shape[1:], strides)))
    if not (axes and weight.tensor.size):
        return 0
    return axes[0].strides[1] if len(axes) == 1 else None


def _bind(x: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor, **attrs: Any) -> Step:
    image, weights, output = (Operand.broadcast(tensor, 4) for tensor in (x, weight, out))
    if (tap_stride := _tap_stride(weights)) is None:  # the GEMM needs one stride along K
        dense = Tensor(weight.shape, weight.dtype, device=weight.device)
        copy = bind_copy(weight, dense)
        return in_turn(copy, _bind(x, dense, bias, out, **attrs), scratch=[dense])

    groups, (all_filters, channels, *size) = attrs.pop("groups"), weight.shape
    filters, window = all_filters // groups, slides(x.shape, size, **attrs)
    biases = [] if bias is None else [Operand.broadcast(bias, 1)]
    index_bits = window_index_bits(window, image, weights, output, *biases)

    pixels = placements(window, (out.shape[0], 1, *out.shape[2:]), output, image)
    results = merged([Dimension(axis.extent, axis.strides[:1]) for axis in pixels])
    run, *outer = results = results or [Dimension(1, (0,))]
    # A vector of pixels must not pass from one run of them into the next.
    run_starts = [step for axis in outer for step in (run.extent, *axis.strides)]

    filter_stride, channel_stride, tile = weights.strides[0], image.strides[1], _tile(out, groups)
    tiles = tile_axes(
        tile,
        Dimension(filters, (1, filter_stride, 0)),
        Dimension(count_of(pixels), (0, 0, 0)),
        [Dimension(groups, (filters, filters * filter_stride, channels * channel_stride))],
    )
    taps = [Dimension(extent, (0,)) for extent in size[::-1]]
    taps.append(Dimension(max(channels, 1), (channel_stride,)))
    convolution = pack_indices(
        index_bits,
        *(filters, channels * math.prod(size)),
        *(output.strides[1], biases[0].strides[0] if biases else 0),
        has_vectors(output, run.strides[0], [output.strides[1], *run_starts]),
        *layout_of(weights, filter_stride, tap_stride, [filters * filter_stride] * (groups > 1)),
        *window_fields(window, image),
    )
    walks = [pack_walk(walk, index_bits) for walk in (tiles, taps, pixels, results)]
    return tiled_kernel("convolution", tile, x.dtype, x.dtype, index_bits).bind(
        grid_of(count_of(tiles)), (tile.threads,), (out, x, weight, bias, convolution, *walks)
    )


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
    prepare=_bind,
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
    },
    reference=_conv2d,
    reference_in="extended",
    domain=DOMAINS,
    tolerance=sum_of_products(_conv2d, _roundings),
    gradient=NO_GRADIENT_YET,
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
    large=[
        Setup((3, 5, 57, 49), (67, 5, 3, 3), (67,), padding=1),  # large tiles without vectors
        Setup((1, 65_537, 1, 2), (65_537, 1, 1, 2), groups=65_537),  # past a grid's y or z
    ],
    paths=TILE_NAMES,
    path_of=lambda x, weight, bias, out, groups, **_: _tile(out, groups).name,
    inputs_at=lambda index, *shapes: [index[:1], *[index[1:2]] * len(shapes[1:])],
)
