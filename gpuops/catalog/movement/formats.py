"""Conversion between storage formats."""

import itertools
from collections.abc import Iterator

import numpy as np

from gpuops.catalog.movement.common import Copy, bind_copies, moving
from gpuops.core.kernel import Step, in_turn
from gpuops.core.shape_rules import with_extent
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec, could_be
from gpuops.core.tensor import Tensor
from gpuops.core.views import View, narrowed, permuted
from gpuops.engines.elementwise import bind_zeros
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import Array
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup

_FORMATS = ("NCHW", "NHWC", "NCHW4")
_BLOCK = 4  # NCHW4's channels
_TO_NCHW = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 3, 1, 2)}


def _logical_shape(stored: Shape, format: str, channels: int | None) -> Shape:
    if not could_be(stored, TensorSpec((UNKNOWN,) * 4, "int8", format).storage_shape):
        wanted = "the shape (N, C / 4, H, W, 4)" if format == "NCHW4" else "rank 4"
        raise ShapeError(f"an array in the format {format} has {wanted}, not the shape {stored}")
    if format != "NCHW4":
        return tuple(stored[axis] for axis in _TO_NCHW[format])
    blocks = stored[1]
    if channels is not None and blocks not in (UNKNOWN, -(-channels // _BLOCK)):
        raise ShapeError(f"{channels} channels do not make the {blocks} blocks of {stored}")
    is_whole = channels is None and blocks != UNKNOWN
    return with_extent(stored[:4], 1, blocks * _BLOCK if is_whole else UNKNOWN)


def _shape(x: TensorSpec, src: str, dst: str, channels: int | None) -> TensorSpec:
    """A spec with a format has a logical shape. One without describes the array as it is stored."""
    if x.format not in ("ND", src):
        raise ShapeError(f"x has the format {x.format}, but src is {src}")
    shape = (UNKNOWN,) * 4 if x.shape is None else x.shape
    if x.format == "ND" and x.shape is not None:
        shape = _logical_shape(x.shape, src, channels)
    if channels is not None:
        if shape[1] not in (UNKNOWN, channels):
            raise ShapeError(f"x has {shape[1]} channels, but channels is {channels}")
        shape = with_extent(shape, 1, channels)
    return TensorSpec(shape, x.dtype, dst)


def _in_blocks(tensor: Tensor, format: str, first: int, blocks: int, lanes: int) -> View:
    """Some channels as (N, block, H, W, lane), which every format's strides can express."""
    if format == "NCHW4":
        return narrowed(narrowed(tensor, 1, first, blocks), 4, 0, lanes)
    nchw = permuted(tensor, _TO_NCHW[format])
    (n, _, h, w), (by_n, by_c, by_h, by_w) = nchw.shape, nchw.strides
    strides = (by_n, _BLOCK * by_c, by_h, by_w, by_c)
    return View(tensor, (n, blocks, h, w, lanes), strides, first * _BLOCK * by_c)


def _copies(x: Tensor, out: Tensor, src: str, dst: str, channels: int) -> Iterator[Copy]:
    if "NCHW4" not in (src, dst):
        yield permuted(x, _TO_NCHW[src]), permuted(out, _TO_NCHW[dst])
        return
    whole, rest = divmod(channels, _BLOCK)
    for part in ((0, whole, _BLOCK), (whole, 1, rest)):
        yield _in_blocks(x, src, *part), _in_blocks(out, dst, *part)


def _prepare(x: Tensor, out: Tensor, src: str, dst: str, channels: int | None) -> Step:
    count = _logical_shape(x.shape, src, None)[1] if channels is None else channels
    steps = [bind_copies(_copies(x, out, src, dst, count))]
    whole, rest = divmod(count, _BLOCK)
    if dst == "NCHW4" and rest:
        steps.append(bind_zeros(narrowed(narrowed(out, 1, whole, 1), 4, rest, _BLOCK - rest)))
    return in_turn(*steps)


def _gradient(
    x: Tensor, dout: Tensor, dx: Tensor, src: str, dst: str, channels: int | None
) -> None:
    """The conversion back, which gives 0 to the padding that was left out."""
    count = _logical_shape(x.shape, src, None)[1] if channels is None else channels
    _prepare(dout, dx, dst, src, count)()


def _reformat(x: Array, src: str, dst: str, channels: int | None) -> Array:
    nchw, padding = x.transpose(0, 3, 1, 2) if src == "NHWC" else x, 0
    if src == "NCHW4":
        n, blocks, h, w, lanes = x.shape
        if lanes != 4:
            raise ValueError("a block holds four channels")
        nchw = np.moveaxis(x, 4, 2).reshape(n, blocks * 4, h, w)[:, :channels]
        padding = blocks * 4 - nchw.shape[1]
    n, c, h, w = nchw.shape
    if channels not in (None, c) or padding > 3:
        raise ValueError(f"x does not have {channels} channels")
    if dst != "NCHW4":
        return nchw.transpose(0, 2, 3, 1) if dst == "NHWC" else nchw
    padded = np.concatenate([nchw, np.zeros((n, -c % 4, h, w), x.dtype)], axis=1)
    return np.moveaxis(padded.reshape(n, -(-c // 4), 4, h, w), 2, 4)


def _setup(logical: Shape, src: str, dst: str) -> Setup:
    stored = TensorSpec(logical, "int8", src).storage_shape
    return Setup(stored, src=src, dst=dst, **{"channels": logical[1]} if src == "NCHW4" else {})


def _setups(shape: Shape) -> list[Setup]:
    if len(shape) not in (2, 3):
        return []
    *leading, width = shape
    logical = (*[2, *leading][-2:], 2, -(-width // 2))
    return [_setup(logical, *pair) for pair in itertools.permutations(_FORMATS, 2)]


REFORMAT = moving(
    "reformat",
    doc="Converts an array from the storage format src to dst.",
    prepare=_prepare,
    shape_rule=_shape,
    attrs={
        "src": Attr(str, choices=_FORMATS),
        "dst": Attr(str, choices=_FORMATS),
        "channels": Attr(
            int | None, None, minimum=0, doc="leaves out the padding of an NCHW4 array"
        ),
    },
    reference=_reformat,
    gradient=_gradient,
    shapes=_setups,
    edges=[
        *(_setup((2, 7, 3, 5), *pair) for pair in itertools.product(_FORMATS, repeat=2)),
        _setup((1, 40, 6, 7), "NCHW", "NHWC"),
        Setup((2, 2, 3, 5, 4), src="NCHW4", dst="NHWC"),
    ],
)
