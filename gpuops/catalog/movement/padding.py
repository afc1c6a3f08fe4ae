"""Padding a tensor's borders."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.catalog.common import NO_GRADIENT_YET
from gpuops.catalog.movement.common import moving
from gpuops.core.kernel import BoundKernel, Kernel
from gpuops.core.spec import MAX_ELEMENTS, UNKNOWN, Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Dimension, Operand, choose_index_bits, index_dtype, pack_walk
from gpuops.engines.cuda_source import instantiate
from gpuops.errors import DTypeError, InvalidAttributeError, ShapeError, brief
from gpuops.numerics.dtypes import Array, DType, as_scalar, bits, convert, is_float, unsigned_dtype
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup

Widths = tuple[tuple[int, int], ...]

_THREADS, _UNROLL = 256, 4
_MODES = ("constant", "reflect", "edge")  # in the order of padding.cu's Mode


def _as_element(value: float, dtype: DType) -> Array:
    try:
        element = convert(float(value) if is_float(dtype) else value, dtype)
        if np.isfinite(element) or not math.isfinite(value):
            return element
    except (DTypeError, OverflowError):
        pass
    raise InvalidAttributeError(f"the attribute 'value' must fit {dtype}, but is {brief(value)}")


def _shape(x: TensorSpec, widths: Widths, mode: str, value: float) -> TensorSpec:
    _as_element(value, x.dtype)
    shape = (UNKNOWN,) * len(widths) if x.shape is None else x.shape
    if len(widths) != len(shape):
        raise ShapeError(
            f"widths needs a pair for each axis of the shape {shape}, but is {brief(widths)}"
        )
    pairs = list(zip(shape, map(sum, widths), strict=True))
    if mode != "constant" and any(added and extent == 0 for extent, added in pairs):
        raise ShapeError(f"only the constant mode can widen an empty axis of the shape {shape}")
    return TensorSpec([UNKNOWN if n == UNKNOWN else n + added for n, added in pairs], x.dtype)


@cache
def _kernel(word: DType, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"pad_{word}_strided{index_bits}",
        Index=index_dtype(index_bits),
        Word=word,
        threads=_THREADS,
        unroll=_UNROLL,
    )


def _prepare(x: Tensor, out: Tensor, widths: Widths, mode: str, value: float) -> BoundKernel:
    target, source = operands = [Operand.broadcast(tensor, tensor.ndim) for tensor in (out, x)]
    index_bits = max(choose_index_bits(op.tensor.shape, [op]) for op in operands)
    befores = [before for before, _ in widths]
    fields = zip(target.strides, source.strides, x.shape, befores, strict=True)
    dimensions = sorted(map(Dimension, out.shape, fields), key=lambda axis: abs(axis.strides[0]))
    return _kernel(unsigned_dtype(x.dtype), index_bits).bind(
        (-(-out.size // (_THREADS * _UNROLL)),),
        (_THREADS,),
        (
            *(out, x, as_scalar(bits(_as_element(value, x.dtype))), np.int32(_MODES.index(mode))),
            pack_walk(dimensions or [Dimension(1, (0, 0, 1, 0))], index_bits),
        ),
    )


def _pad(x: Array, widths: Widths, mode: Any, value: float) -> Array:
    pairs = np.reshape(widths, (x.ndim, 2))
    fill = {"constant_values": bits(_as_element(value, x.dtype))} if mode == "constant" else {}
    return np.asarray(np.pad(bits(x), pairs, mode, **fill).view(x.dtype)) if x.ndim else x


def _setups(shape: Shape) -> list[Setup]:
    widths = [*[(0, 0)] * len(shape), (0, 3), (2, 1)][2:]
    modes = _MODES if all(shape) else _MODES[:1]
    return [Setup(shape, widths=widths, mode=mode) for mode in modes]


PAD = moving(
    "pad",
    doc="x with borders: of a constant, mirrored about its outermost elements, or repeating them.",
    prepare=_prepare,
    shape_rule=_shape,
    attrs={
        "widths": Attr(
            list[list[int]],
            minimum=0,
            maximum=MAX_ELEMENTS,
            check=lambda widths: all(len(pair) == 2 for pair in widths),
            rule="must be a list of pairs",
            doc="before and after, for each axis",
        ),
        "mode": Attr(str, "constant", choices=_MODES),
        "value": Attr(int | float | bool, 0, examples=[1]),
    },
    reference=_pad,
    gradient=NO_GRADIENT_YET,
    shapes=_setups,
    edges=[
        *(Setup((3, 1, 4), widths=[(7, 9), (2, 1), (4, 11)], mode=mode) for mode in _MODES),
        Setup((2, 0), widths=[(1, 0), (2, 1)], value=1),
    ],
)
