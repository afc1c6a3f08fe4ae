"""Operators that choose between their inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuops.catalog.common import NUMBERS, STEPWISE, TIES
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import Shape, TensorSpec, could_be
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.errors import ShapeError
from gpuops.numerics.derived_tolerances import BITWISE, EXACT
from gpuops.numerics.distributions import Distribution, Generator, booleans, integers, typical
from gpuops.numerics.dtypes import ALL_DTYPES, Array, DType
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.inputs import Input
from gpuops.opdef.operator import InputShapes


class _Select(Elementwise):
    """Its mask lines up with the first axes, and not the last."""

    def _shape_rule(self, /, *specs: TensorSpec, **attrs: Any) -> TensorSpec:
        cond, x, y = specs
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

    def operands(self, output: Tensor, inputs: Sequence[Tensor], raw_bits: bool) -> list[Operand]:
        target, mask, *rest = super().operands(output, inputs, raw_bits)
        added = output.ndim - mask.tensor.ndim
        return [target, mask._replace(strides=mask.strides[added:] + (0,) * added), *rest]


def _select(cond: Array, x: Array, y: Array) -> Array:
    return np.where(cond.reshape(cond.shape + (1,) * (x.ndim - cond.ndim)) != 0, x, y)


def _select_shapes(shape: Shape) -> list[InputShapes]:
    return [(shape, shape, shape), (shape[:1], shape, shape)]


def _draw_mask(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Half are zero. The rest take every nonzero value, which a test of one bit would miss."""
    nonzero = np.maximum(integers().draw(rng, shape, dtype), dtype.type(1))
    return np.asarray(nonzero * booleans().draw(rng, shape, dtype))


_MASK = Input("cond", dtypes=["bool", "uint8"], domain=Distribution("mask", _draw_mask))
_BY_MASK: dict[str, Any] = {
    "expression": "cond ? x : y",
    "raw_bits": True,
    "inputs": [_MASK, "x", "y"],
    "dtypes": ALL_DTYPES,
    "tolerance": BITWISE,
    "gradient": {"x": "cond ? dout : 0", "y": "cond ? 0 : dout"},
}


def _conditional_move(name: str, symbol: str, holds: np.ufunc) -> Elementwise:
    return Elementwise(
        name,
        f"x {symbol} y ? z : 0",
        doc=f"z if x {symbol} y, else 0.",
        inputs=["x", "y", "z"],
        dtypes=NUMBERS,
        reference=lambda x, y, z: np.where(holds(x, y), z, 0),
        tolerance=EXACT,
        domain=[typical(), TIES],
        gradient={"x": STEPWISE, "y": STEPWISE, "z": f"x {symbol} y ? dout : 0"},
    )


OPERATORS = (
    Elementwise("where", doc="x where cond is nonzero, else y.", reference=np.where, **_BY_MASK),
    _Select(
        "select",
        doc="x where cond is nonzero, else y. A cond of rank 1 picks whole slices along axis 0.",
        reference=_select,
        shapes=_select_shapes,
        inputs_at=lambda index, *shapes: [index[: len(shape)] for shape in shapes],
        **_BY_MASK,
    ),
    Elementwise(
        "switch_gt0",
        "x > 0 ? y : 0",
        doc="y if x > 0, else 0.",
        inputs=["x", "y"],
        dtypes=NUMBERS,
        reference=lambda x, y: np.where(x > 0, y, 0),
        tolerance=EXACT,
        gradient={"x": STEPWISE, "y": "x > 0 ? dout : 0"},
    ),
    _conditional_move("cond_leq_mov", "<=", np.less_equal),
    _conditional_move("cond_lt_mov", "<", np.less),
)
