"""Gathering slices by their indices."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gpuops.catalog.common import index_bits_for
from gpuops.catalog.movement.common import moving
from gpuops.catalog.movement.indices import bind_positions, check_range, fit_indices
from gpuops.catalog.movement.segment_sums import bind_scatter, is_elementwise
from gpuops.core.kernel import Kernel, Step, in_turn
from gpuops.core.shape_rules import normalise_axis
from gpuops.core.spec import MAX_RANK, UNKNOWN, Shape, TensorSpec
from gpuops.core.strides import contiguous_strides
from gpuops.core.tensor import Tensor
from gpuops.core.walk import (
    VECTOR_BYTES,
    Dimension,
    Operand,
    index_dtype,
    merge_dimensions,
    pack_walk,
)
from gpuops.engines.cuda_source import instantiate
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import INTEGERS, Array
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
        check_range(np.array(indices.value, indices.dtype), x.shape[axis], axis)
    return TensorSpec(shape, x.dtype)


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
    if is_elementwise(x.ndim, indices.ndim, out.ndim):
        strides[1:] = (*before, 0, *after), contiguous_strides(indices.shape)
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
def _kernel(word_bytes: int, index_bits: int) -> Kernel:
    return instantiate(
        Path(__file__).with_suffix(".cu"),
        f"take_{word_bytes}_bytes{index_bits}",
        Index=index_dtype(index_bits),
        bytes=word_bytes,
        threads=_THREADS,
        unroll=_UNROLL,
    )


def bind_gather(name: str, x: Tensor, indices: Tensor, out: Tensor, axis: int) -> Step:
    """Of slices, or for the gradient of `scatter_add` of single elements too."""
    index_bits = index_bits_for(x, indices, out)
    positions, find_positions = bind_positions(name, indices, x.shape, axis, index_bits)
    lanes, axis_stride, dimensions = _plan_gather(x, indices, out, axis)
    gather = _kernel(lanes * x.itemsize, index_bits).bind(
        (-(-out.size // (lanes * _THREADS * _UNROLL)),),
        (_THREADS,),
        (
            *(out, x, positions, index_dtype(index_bits).type(axis_stride)),
            pack_walk(dimensions, index_bits),
        ),
    )
    return in_turn(find_positions, gather)


def _gradient(x: Tensor, indices: Tensor, dout: Tensor, dx: Tensor, axis: int) -> None:
    bind_scatter("take", None, indices, dout, dx, axis % x.ndim)()


def _take(x: Array, indices: Array, axis: int) -> Array:
    axis = normalize_axis_index(axis, x.ndim)  # NumPy alone would let a scalar pass for a vector
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if 0 in shape:
        return np.empty(shape, x.dtype)
    check_range(indices, x.shape[axis], axis, "take: ")  # the cast would wrap a huge one
    return np.take(x, indices.astype(np.int64), axis)


def _path_of(x: Tensor, indices: Tensor, out: Tensor, axis: int) -> str:
    return "vector" if _plan_gather(x, indices, out, axis % x.ndim).lanes > 1 else "scalar"


def take_setups(shape: Shape) -> list[Setup]:
    several = (2, 3) if len(shape) < MAX_RANK else (5,)
    choices = [(0, (shape[0] + 3,)), (-1, several), (1, ())][: len(shape) + 1] if shape else []
    return [Setup(shape, indices if shape[axis] else (0,), axis=axis) for axis, indices in choices]


TAKE = moving(
    "take",
    doc="The slices of x at these indices along the axis. Negative ones count from the end.",
    prepare=lambda x, indices, out, axis: bind_gather("take", x, indices, out, axis % x.ndim),
    shape_rule=_shape,
    inputs=["x", Input("indices", dtypes=INTEGERS)],
    attrs={"axis": Attr(int, 0)},
    reference=_take,
    gradient=_gradient,
    shapes=take_setups,
    fit=fit_indices,
    paths=["vector", "scalar"],
    path_of=_path_of,
    edges=[Setup((2, 9, 48), (4, 11), axis=1), Setup((70,), (1500,))],
)
