"""Padding a tensor's borders."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.catalog.common import index_bits_for
from gpuops.catalog.movement.common import moving
from gpuops.core.geometry import ceil_divide
from gpuops.core.kernel import BoundKernel, Kernel, sibling
from gpuops.core.spec import MAX_ELEMENTS, UNKNOWN, Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.views import narrowed, planned_address
from gpuops.core.walk import VECTOR_BYTES, Dimension, Operand, index_dtype, pack_walk
from gpuops.engines.cuda_source import instantiate
from gpuops.engines.elementwise import bind_copy
from gpuops.errors import DTypeError, InvalidAttributeError, ShapeError, brief
from gpuops.numerics.dtypes import (
    Array,
    DType,
    as_scalar,
    bits,
    compute_dtype,
    convert,
    is_float,
    unsigned_dtype,
)
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup

Widths = tuple[tuple[int, int], ...]

_THREADS, _UNROLL, _MIN_ROW_VECTORS = 256, 4, 4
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


@cache
def _gradient_kernel(dtype: DType, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_name("padding_gradient.cu"),
        f"pad_gradient_{dtype}_strided{index_bits}",
        Index=index_dtype(index_bits),
        T=dtype,
        Real=compute_dtype(dtype),
        threads=_THREADS,
    )


def _dimensions(x: Tensor, out: Tensor, widths: Widths, mode: str) -> list[Dimension]:
    """Of the result, the fastest first. An axis with no border joins the next one where it can."""
    target, source = (Operand.broadcast(tensor, tensor.ndim) for tensor in (out, x))
    befores = [before for before, _ in widths]
    fields = zip(target.strides, source.strides, x.shape, befores, strict=True)
    axes = [
        axis for axis in map(Dimension, out.shape, fields) if axis.extent > 1 or not axis.strides[2]
    ]
    walk: list[Dimension] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.strides[0])):
        out_stride, x_stride, x_extent, before = axis.strides
        if walk and (mode == "constant" or x_extent == axis.extent):
            size, (out_step, x_step, x_size, _) = walk[-1]
            if x_size == size and (out_stride, x_stride) == (size * out_step, size * x_step):
                joined = (out_step, x_step, size * x_extent, size * before)
                walk[-1] = Dimension(size * axis.extent, joined)
                continue
        walk.append(axis)
    return walk or [Dimension(1, (0, 0, 1, 0))]


def _allows_vectors(x: Tensor, out: Tensor, row: Dimension) -> bool:
    """Short rows would be mostly ends, unless they are whole vectors."""
    _, x_stride, x_extent, before = row.strides
    lanes = VECTOR_BYTES // x.itemsize
    is_whole = all(count % lanes == 0 for count in (row.extent, x_extent, before))
    return (
        all(t.is_contiguous and planned_address(t) % VECTOR_BYTES == 0 for t in (x, out))
        and x_stride == 1
        and (is_whole or x_extent >= _MIN_ROW_VECTORS * lanes)
    )


def _path_of(x: Tensor, out: Tensor, widths: Widths, mode: str, value: float) -> str:
    return "vector" if _allows_vectors(x, out, _dimensions(x, out, widths, mode)[0]) else "scalar"


def _prepare(x: Tensor, out: Tensor, widths: Widths, mode: str, value: float) -> BoundKernel:
    index_bits, dimensions = index_bits_for(x, out), _dimensions(x, out, widths, mode)
    kernel, per_thread = _kernel(unsigned_dtype(x.dtype), index_bits), _UNROLL
    arguments = [
        *(out, x, as_scalar(bits(_as_element(value, x.dtype))), np.int32(_MODES.index(mode))),
        pack_walk(dimensions, index_bits),
    ]
    if _allows_vectors(x, out, dimensions[0]):
        kernel, per_thread = sibling(kernel, f"{kernel.name}_vectors"), VECTOR_BYTES // x.itemsize
        arguments.append(index_dtype(index_bits).type(x.size // per_thread))
    return kernel.bind((ceil_divide(out.size, _THREADS * per_thread),), (_THREADS,), arguments)


def _gradient(x: Tensor, dout: Tensor, dx: Tensor, widths: Widths, mode: str, value: float) -> None:
    if mode == "constant" or dout.shape == x.shape:
        for axis, (before, _) in enumerate(widths):
            dout = narrowed(dout, axis, before, x.shape[axis])
        bind_copy(dout, dx)()
        return
    index_bits, over_dout = index_bits_for(dout, dx), _dimensions(dx, dout, widths, mode)
    over_x = [
        Dimension(x_extent, (dx_stride, dout_stride, padded, before))
        for padded, (dout_stride, dx_stride, x_extent, before) in over_dout
    ]
    arguments = (dx, dout, np.bool_(mode == "reflect"), pack_walk(over_x, index_bits))
    _gradient_kernel(x.dtype, index_bits)((ceil_divide(x.size, _THREADS),), (_THREADS,), arguments)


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
    gradient=_gradient,
    paths=["vector", "scalar"],
    path_of=_path_of,
    shapes=_setups,
    edges=[
        *(Setup((3, 1, 4), widths=[(7, 9), (2, 1), (4, 11)], mode=mode) for mode in _MODES),
        Setup((2, 0), widths=[(1, 0), (2, 1)], value=1),
    ],
    later_edges=[
        # Rows of vectors at every shift, with borders that hold whole ones.
        Setup((17, 67), widths=[(1, 2), (37, 35)], mode="constant", value=1),
        Setup((2, 3, 77), widths=[(0, 0), (2, 1), (3, 1)], mode="reflect"),
    ],
)
