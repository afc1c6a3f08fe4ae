"""Matrix products, by NumPy's rules."""

import itertools
import math
from typing import Any

import numpy as np

from gpuops.catalog.contraction.bounds import (
    DOMAINS,
    TF32,
    Roundings,
    gemm_roundings,
    sum_of_products,
)
from gpuops.catalog.contraction.gemm import split_k
from gpuops.catalog.contraction.product import Product
from gpuops.catalog.contraction.tiles import TILE_NAMES
from gpuops.core.shape_rules import broadcast_shapes
from gpuops.core.spec import UNKNOWN, Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.errors import ShapeError
from gpuops.numerics.dtypes import FLOATS, Array, DType
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated

_A, _B, _C = range(3)  # of c = a b


def _transposed(axes: Shape, transpose: bool) -> Shape:
    """A shape or strides, after the flag. A vector is its own transpose."""
    return (*axes[:-2], *axes[-2:][::-1]) if transpose else axes


def _shape(
    a: TensorSpec, b: TensorSpec, transpose_a: bool, transpose_b: bool, **_: Any
) -> TensorSpec:
    if () in (a.shape, b.shape):
        raise ShapeError(f"a and b need an axis each, but have the shapes {a.shape} and {b.shape}")
    if a.shape is None or b.shape is None:
        return TensorSpec(None, a.dtype)
    left, right = _transposed(a.shape, transpose_a), _transposed(b.shape, transpose_b)
    inner = left[-1], right[-2:][0]
    if inner[0] != inner[1] and UNKNOWN not in inner:
        flags = " after transposing" * (transpose_a or transpose_b)
        raise ShapeError(
            f"cannot multiply the shapes {left} and {right}{flags}: "
            f"the inner extents {inner[0]} and {inner[1]} differ"
        )
    batch = broadcast_shapes(left[:-2], right[:-2]) or ()
    return TensorSpec((*batch, *left[-2:-1], *right[1:][-1:]), a.dtype)


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool, **_: Any) -> Array:
    left = a.transpose(_transposed(tuple(range(a.ndim)), transpose_a))
    return np.asarray(left @ b.transpose(_transposed(tuple(range(b.ndim)), transpose_b)))


def _roundings(dtype: DType, a: Array, b: Array, tf32: bool, **flags: bool) -> Roundings:
    out = _shape(TensorSpec(a.shape, dtype), TensorSpec(b.shape, dtype), **flags)
    terms = _transposed(a.shape, flags["transpose_a"])[-1]
    return gemm_roundings(dtype, tf32, terms, terms, split_k(math.prod(out.shape or ()), terms))


def _operands(
    a: Tensor, b: Tensor, c: Tensor, transpose_a: bool, transpose_b: bool
) -> tuple[Shape, list[Operand]]:
    """The shape (*batch, m, n, k) of the terms of c = a b, and the three tensors along it."""
    has_m, has_n = a.ndim > 1, b.ndim > 1
    batch = c.shape[: c.ndim - has_m - has_n]
    extents, operands = {"m": 1, "n": 1}, []
    for tensor, axes, transpose in (
        (a, "m" * has_m + "k", transpose_a),
        (b, "k" + "n" * has_n, transpose_b),
        (c, "m" * has_m + "n" * has_n, False),
    ):
        operand = Operand.broadcast(tensor, len(batch) + len(axes))
        strides = _transposed(operand.strides, transpose and len(axes) == 2)
        own = dict(zip(axes, strides[len(batch) :], strict=True))
        extents |= zip(axes[::-1], _transposed(tensor.shape, transpose)[::-1], strict=False)
        along = (*strides[: len(batch)], *(own.get(axis, 0) for axis in "mnk"))
        operands.append(operand._replace(strides=along))
    return (*batch, *(extents[axis] for axis in "mnk")), operands


def _product(filled: int, a: Tensor, b: Tensor, c: Tensor, tf32: bool, **flags: bool) -> Product:
    """Fills one of the three from the other two. With dout for c, a or b is then a gradient."""
    shape, operands = _operands(a, b, c, **flags)
    return Product(shape, operands.pop(filled), *operands, tf32=tf32 and filled == _C)


def _path(a: Tensor, b: Tensor, out: Tensor, **flags: bool) -> str:
    gemm = _product(_C, a, b, out, **flags).gemm
    return "sliced" if gemm.split.slices > 1 else gemm.tile.name


def _setup(a: Shape, b: Shape, transpose_a: bool = False, transpose_b: bool = False) -> Setup:
    """Takes the shapes as they are multiplied."""
    flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    stored = _transposed(a, transpose_a), _transposed(b, transpose_b)
    return Setup(*stored, **{name: True for name, is_set in flags.items() if is_set})


def _shapes(shape: Shape) -> list[Setup]:
    if not shape or max(shape) > 1 << 17:
        return []
    if len(shape) == 1:
        return [Setup(shape, shape), Setup((*shape, 3), (3,)), Setup((2, 3), (3, *shape))]
    *batch, rows, depth = shape
    matrix = (depth, 12)
    return [
        Setup(shape, matrix),
        _setup(shape, (*batch, *matrix), transpose_a=True),
        _setup(shape, (*batch, *matrix), transpose_b=True),
        _setup(shape, matrix, True, True),
        _setup(shape, (depth,), True, True),
        Setup((rows,), shape),
        # Each factor repeats along a batch axis of the other.
        Setup((2, 1, rows, depth), (3, depth, 5)),
    ]


MATMUL = Templated(
    "matmul",
    doc="The matrix product over the last two axes, as NumPy's. Leading axes broadcast.",
    prepare=lambda a, b, out, **flags: _product(_C, a, b, out, **flags).bind(),
    shape_rule=_shape,
    inputs=["a", "b"],
    dtypes=FLOATS,
    attrs={
        f"transpose_{name}": Attr(bool, False, doc=f"swaps the last two axes of {name}")
        for name in "ab"
    }
    | {"tf32": TF32},
    reference=_matmul,
    reference_in="extended",
    domain=DOMAINS,
    tolerance=sum_of_products(_matmul, _roundings),
    gradient={
        "a": lambda a, b, dout, da, **flags: _product(_A, da, b, dout, **flags).bind()(),
        "b": lambda a, b, dout, db, **flags: _product(_B, a, db, dout, **flags).bind()(),
    },
    shapes=_shapes,
    edges=[
        # Small tiles: whole ones, then ragged ones with vectors and without, lying each way.
        Setup((64, 32), (32, 64)),
        *(_setup((40, 24), (24, 72), flag, flag) for flag in (False, True)),
        *(_setup((33, 17), (17, 35), flag, flag) for flag in (False, True)),
        # The same for large tiles.
        Setup((16, 136, 24), (16, 24, 136)),
        _setup((16, 129, 19), (16, 19, 131), True, True),
        # Either side of the depth at which split-K starts, and a ragged last slice.
        Setup((3, 511), (511, 5)),
        Setup((2, 3, 512), (2, 512, 8)),
        _setup((33, 777), (777, 3), transpose_a=True),
    ],
    later_edges=[
        # Small tiles go round all the stages of the tensor cores' pipeline.
        _setup((65, 264), (264, 72), transpose_a=True),
        Setup((65, 133), (133, 67), tf32=True),
    ],
    large=[
        # Large tiles go round all their stages, with the factors lying each way, and in tf32.
        *(
            _setup((32, 72, 200), (32, 200, 136), *flags)
            for flags in itertools.product((False, True), repeat=2)
        ),
        Setup((32, 70, 133), (32, 133, 131), tf32=True),
        Setup((40, 1031), (1031, 24), tf32=True),
        Setup((8, 64, 2049), (8, 2049, 64)),  # split-K on large tiles
        Setup((65_537, 1, 2), (65_537, 2, 2)),  # more products than a grid's y or z can count
        Setup((262_144,), (262_144,)),  # the most slices
    ],
    paths=[*TILE_NAMES, "sliced"],
    path_of=_path,
    inputs_at=lambda index, *shapes: [()] * len(shapes),
)
