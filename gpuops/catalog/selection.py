"""Operators that choose between their inputs."""

import numpy as np

from gpuops.core.engine import Formula, as_bits, bind_formula
from gpuops.core.kernel import BoundKernel
from gpuops.core.operator import Input, Operator, Shapes
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import Shape, TensorSpec, could_be
from gpuops.core.tensor import Tensor
from gpuops.errors import ShapeError
from gpuops.numerics.distributions import Distribution, Generator, booleans, integers
from gpuops.numerics.dtypes import ALL_DTYPES, Array, DType
from gpuops.numerics.tolerance import BITWISE

_SELECT = Formula("select", "cond ? x : y", ("cond", "x", "y"))


def _select_shape(cond: TensorSpec, x: TensorSpec, y: TensorSpec) -> TensorSpec:
    shape, mask = same_shape("the shapes of x and y", x.shape, y.shape), cond.shape
    if mask is None or (shape is None and len(mask) == 1):
        return TensorSpec(shape, x.dtype)
    covered = shape[:1] if shape and len(mask) == 1 else shape
    if not could_be(mask, covered):
        raise ShapeError(
            f"cond must have x's shape {shape}, or rank 1 and the extent of x's axis 0, "
            f"but has the shape {mask}"
        )
    leading = same_shape("cond and x", mask, covered) or ()
    return TensorSpec(leading + (shape or ())[len(leading) :], x.dtype)


def _prepare_select(cond: Tensor, x: Tensor, y: Tensor, out: Tensor) -> BoundKernel:
    mask = as_bits(cond, cond.ndim)
    mask = mask._replace(strides=mask.strides + (0,) * (out.ndim - cond.ndim))
    output, *values = (as_bits(each, out.ndim) for each in (out, x, y))
    return bind_formula(_SELECT, output, [mask, *values])


def _select(cond: Array, x: Array, y: Array) -> Array:
    return np.where(cond.reshape(cond.shape + (1,) * (x.ndim - cond.ndim)) != 0, x, y)


def _select_shapes(shape: Shape) -> list[Shapes]:
    return [(shape, shape, shape), (shape[:1], shape, shape)]


def _draw_mask(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Half are zero. The rest take every nonzero value, which a test of one bit would miss."""
    nonzero = np.maximum(integers().draw(rng, shape, dtype), dtype.type(1))
    return np.asarray(nonzero * booleans().draw(rng, shape, dtype))


OPERATORS = (
    Operator(
        "select",
        doc="x where cond is nonzero, else y. A cond of rank 1 picks whole slices along axis 0.",
        prepare=_prepare_select,
        shape_rule=_select_shape,
        inputs=[
            Input("cond", dtypes=["bool", "uint8"], domain=Distribution("mask", _draw_mask)),
            "x",
            "y",
        ],
        dtypes=ALL_DTYPES,
        reference=_select,
        tolerance=BITWISE,
        shapes=_select_shapes,
        inputs_at=lambda index, *shapes: [index[: len(each)] for each in shapes],
        strided=True,
        in_place=True,
    ),
)
