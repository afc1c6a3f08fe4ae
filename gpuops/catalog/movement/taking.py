"""Gathering slices by their indices."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpuops.catalog.common import NO_GRADIENT_YET
from gpuops.catalog.movement.common import moving
from gpuops.core.kernel import Kernel, Step, in_turn, sibling
from gpuops.core.shape_rules import normalise_axis
from gpuops.core.spec import MAX_RANK, UNKNOWN, Shape, TensorSpec
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    choose_index_bits,
    index_dtype,
    merge_dimensions,
    pack_walk,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.errors import IndexRangeError, ShapeError
from gpuops.numerics.dtypes import INTEGERS, Array, DType, integer_range
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input, Setup

_THREADS, _UNROLL = 256, 4


def _shape(x: TensorSpec, indices: TensorSpec, axis: int) -> TensorSpec:
    axis = normalise_axis(axis, x.shape)
    if x.shape is None or indices.shape is None:
        return TensorSpec(None, x.dtype)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if x.shape[axis] == 0 and min(shape, default=1) > 0:
        raise ShapeError(f"axis {axis} of the shape {x.shape} is empty, so no index is in range")
    if indices.value is not None and x.shape[axis] != UNKNOWN and 0 not in shape:
        _check_range(np.array(indices.value, indices.dtype), x.shape[axis], axis)
    return TensorSpec(shape, x.dtype)


def _check_range(indices: Array, extent: int, axis: int, prefix: str = "") -> None:
    if (is_bad := np.asarray((indices < -extent) | (indices >= extent))).any():
        first = tuple(map(int, np.unravel_index(is_bad.argmax(), indices.shape)))
        raise IndexRangeError(
            f"{prefix}indices{list(first) or ''} is {indices[first]}, which is out of range for "
            f"axis {axis}, of extent {extent}"
        )


class _Gather(NamedTuple):
    """In words, each of `lanes` elements."""

    lanes: int
    axis_stride: int
    dimensions: list[Dimension]


def _plan_gather(x: Tensor, indices: Tensor, out: Tensor, axis: int) -> _Gather:
    """Where slices are dense and aligned, as an embedding's rows are, they move in vectors."""
    source, target = (Operand.broadcast(tensor, tensor.ndim) for tensor in (x, out))
    before, (axis_stride, *after) = source.strides[:axis], source.strides[axis:]
    strides = [
        target.strides,
        (*before, *[0] * indices.ndim, *after),
        (*[0] * axis, *contiguous_strides(indices.shape), *[0] * len(after)),
    ]
    row, *outer = dimensions = merge_dimensions(out.shape, strides)
    lanes = VECTOR_BYTES // x.itemsize
    if not (
        row.strides == (1, 1, 0)
        and row.extent % lanes == 0
        and target.is_aligned(lanes, [dim.strides[0] for dim in outer])
        and source.is_aligned(lanes, [axis_stride, *(dim.strides[1] for dim in outer)])
    ):
        return _Gather(1, axis_stride, dimensions)
    in_words = [Dimension(extent, (a // lanes, b // lanes, c)) for extent, (a, b, c) in outer]
    row = row._replace(extent=row.extent // lanes)
    return _Gather(lanes, axis_stride // lanes, [row, *in_words])


@cache
def _kernel(given: DType, word_bytes: int, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"take_{given}_{word_bytes}_bytes{index_bits}",
        Index=index_dtype(index_bits),
        Given=given,
        bytes=word_bytes,
        threads=_THREADS,
        unroll=_UNROLL,
    )


def _prepare(x: Tensor, indices: Tensor, out: Tensor, axis: int) -> Step:
    """The host reads the flag between the two kernels, so a bad index leaves `out` untouched.
    That synchronises, so a call cannot be captured in a CUDA graph."""
    axis %= x.ndim
    operands = [Operand.broadcast(tensor, tensor.ndim) for tensor in (x, indices, out)]
    index_bits = max(choose_index_bits(op.tensor.shape, [op]) for op in operands)
    index = index_dtype(index_bits)
    positions = Tensor(indices.shape, index, device=x.device)
    is_bad = Tensor((), np.int32, device=x.device)

    lanes, axis_stride, dimensions = _plan_gather(x, indices, out, axis)
    kernel = _kernel(indices.dtype, lanes * x.itemsize, index_bits)
    strides = [contiguous_strides(indices.shape), operands[1].strides]
    by_index = pack_walk(merge_dimensions(indices.shape, strides), index_bits)
    find_positions = sibling(kernel, f"{kernel.name}_check").bind(
        (-(-indices.size // _THREADS),),
        (_THREADS,),
        (positions, indices, is_bad, index.type(x.shape[axis]), by_index),
    )
    gather = kernel.bind(
        (-(-out.size // (lanes * _THREADS * _UNROLL)),),
        (_THREADS,),
        (out, x, positions, index.type(axis_stride), pack_walk(dimensions, index_bits)),
    )

    def check_indices() -> None:
        is_bad.set(0)
        find_positions()
        if is_bad.get():
            _check_range(indices.get(), x.shape[axis], axis, "take: ")

    return in_turn(check_indices, gather, scratch=[positions, is_bad])


def _take(x: Array, indices: Array, axis: int) -> Array:
    axis = normalize_axis_index(axis, x.ndim)  # NumPy alone would let a scalar pass for a vector
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if 0 in shape:
        return np.empty(shape, x.dtype)
    _check_range(indices, x.shape[axis], axis, "take: ")  # the cast would wrap a huge one
    return np.take(x, indices.astype(np.int64), axis)


def _path_of(x: Tensor, indices: Tensor, out: Tensor, axis: int) -> str:
    return "vector" if _plan_gather(x, indices, out, axis % x.ndim).lanes > 1 else "scalar"


def _fit(x: Array, indices: Array, shapes: Sequence[Shape], axis: int) -> tuple[Array, Array]:
    """Folds the indices into range. Negative ones stay negative."""
    extent = shapes[0][axis]
    if extent == 0 or extent > integer_range(indices.dtype)[1]:
        return x, indices
    return x, np.where(indices < 0, ~(~indices % extent), indices % extent)


def _setups(shape: Shape) -> list[Setup]:
    several = (2, 3) if len(shape) < MAX_RANK else (5,)
    choices = [(0, (shape[0] + 3,)), (-1, several), (1, ())][: len(shape) + 1] if shape else []
    return [Setup(shape, indices if shape[axis] else (0,), axis=axis) for axis, indices in choices]


TAKE = moving(
    "take",
    doc="The slices of x at these indices along the axis. Negative ones count from the end.",
    prepare=_prepare,
    shape_rule=_shape,
    inputs=["x", Input("indices", dtypes=INTEGERS)],
    attrs={"axis": Attr(int, 0)},
    reference=_take,
    gradient=NO_GRADIENT_YET,
    shapes=_setups,
    fit=_fit,
    paths=["vector", "scalar"],
    path_of=_path_of,
    edges=[Setup((2, 9, 48), (4, 11), axis=1), Setup((70,), (1500,))],
)
