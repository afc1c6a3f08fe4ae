"""Cosine similarity."""

import math
from pathlib import Path

import numpy as np

from gpuops.catalog.row_cases import EDGES, LARGE, SCALED_ROWS, SPIKES
from gpuops.core.kernel import Step
from gpuops.core.shape_rules import broadcast_shapes, same_shape
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.strides import broadcast_index
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.engines.rowwise import ROW_PATHS, Body, Rows, struct, sum_depth
from gpuops.engines.summation import summed_into
from gpuops.errors import ShapeError
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff
from gpuops.numerics.distributions import normal, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType, compute_dtype
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.operator import InputShapes
from gpuops.opdef.templated import Templated

_HEADER = Path(__file__).with_suffix(".cuh")
_FORWARD = Body(_HEADER, "CosSim", staged=2, rereads=False)
_BACKWARD = Body(_HEADER, "CosSimGradient", staged=2)
# From here to its inverse, a sum of squares has not overflowed, and lost nothing that matters to
# underflow.
_SAFE_LOW = 2.0**-60


def _shape(x: TensorSpec, y: TensorSpec, scale: float, eps: float) -> TensorSpec:
    if () in (x.shape, y.shape):
        raise ShapeError(f"x and y need a last axis, but have the shapes {x.shape} and {y.shape}")
    if x.shape is None or y.shape is None:
        return TensorSpec(None, x.dtype)
    same_shape("the last axes of x and y", x.shape[-1:], y.shape[-1:])
    return TensorSpec(broadcast_shapes(x.shape[:-1], y.shape[:-1]), x.dtype)


def _one_for_each_row(tensor: Tensor) -> Operand:
    operand = Operand.broadcast(tensor, tensor.ndim)
    return operand._replace(strides=(*operand.strides, 0))


def _rows(x: Tensor, y: Tensor, out: Tensor) -> Rows:
    inputs = [Operand.broadcast(tensor, out.ndim + 1) for tensor in (x, y)]
    return Rows(_FORWARD, (*out.shape, x.shape[-1]), [out.ndim], inputs, _one_for_each_row(out))


def _bind(rows: Rows, dtype: DType, scale: float, eps: float) -> Step:
    real = compute_dtype(dtype).type
    scaled = (struct(real(m), np.int32(exp)) for m, exp in map(math.frexp, (scale, eps)))
    return rows.bind(*scaled, real(_SAFE_LOW))


def _gradient(x: Tensor, y: Tensor, dout: Tensor, dx: Tensor, scale: float, eps: float) -> None:
    with summed_into(dx, (*dout.shape, x.shape[-1])) as terms:
        *inputs, output = (Operand.broadcast(tensor, terms.ndim) for tensor in (x, y, terms))
        rows = Rows(_BACKWARD, terms.shape, [dout.ndim], [*inputs, _one_for_each_row(dout)], output)
        _bind(rows, x.dtype, scale, eps)()


def _norms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.sum(rows * rows, axis=-1)))


def _cos_sim(x: Array, y: Array, scale: float, eps: float) -> Array:
    # One norm at a time, since the square of a tiny eps underflows.
    cosine = np.sum(x * y, axis=-1) / np.maximum(_norms(x), eps) / np.maximum(_norms(y), eps)
    return np.asarray(scale * cosine)


def _error_bound(dtype: DType, x: Array, y: Array, scale: float, eps: float) -> Array:
    """To first order in the unit roundoff u.

    A product meets at most `depth` roundoffs, its own included, on its way into a sum. So the dot
    product is off by at most depth * u * sum |x y|, and each norm by depth / 2 * u of itself. Two
    roots, two products, a quotient, scale and eps add 8 u. Underflow costs each product at most the
    smallest subnormal, measured against squares that sum to _SAFE_LOW or more.
    """
    width, x_norms, y_norms = x.shape[-1], _norms(x), _norms(y)

    def scaled(dots: Array) -> Array:
        return np.asarray(scale * (dots / np.maximum(x_norms, eps) / np.maximum(y_norms, eps)))

    depth, products = 1 + sum_depth(width, dtype), x * y
    sizes, result = scaled(np.abs(products).sum(axis=-1)), scaled(products.sum(axis=-1))
    underflow = width * min_subnormal(dtype) / _SAFE_LOW * scaled(x_norms * y_norms)
    return np.asarray(roundoff(dtype) * (depth * sizes + (depth + 8) * np.abs(result)) + underflow)


def _shapes(shape: Shape) -> list[InputShapes]:
    if not shape:
        return []
    *leading, width = shape
    pairs: list[InputShapes] = [(shape, shape), (shape, (width,))]
    if 1 <= len(leading) <= 2:
        pairs.append(((*leading, 1, width), (3, width)))
    return pairs


OPERATORS = (
    Templated(
        "cos_sim",
        doc="scale times the cosine along the last axis, which is dropped. Leading axes broadcast.",
        prepare=lambda x, y, out, **attrs: _bind(_rows(x, y, out), x.dtype, **attrs),
        shape_rule=_shape,
        inputs=["x", "y"],
        dtypes=FLOATS,
        attrs={
            "scale": Attr(float, 1.0, above=0, below=math.inf, examples=[3.3]),
            "eps": Attr(
                float,
                1e-8,
                minimum=0,
                below=math.inf,
                examples=[0, 8],
                doc="each norm counts as at least this",
            ),
        },
        reference=_cos_sim,
        reference_in="extended",
        domain=[normal(), uniform(1, 5), SCALED_ROWS, SPIKES],
        tolerance=Tolerance(
            ulp=1,
            bound=_error_bound,
            signed_zero=False,
            reason="the error of the sums, from their depth and the size of their terms",
        ),
        commutative=True,
        gradient={
            "x": _gradient,
            "y": lambda x, y, *rest, **attrs: _gradient(y, x, *rest, **attrs),
        },
        shapes=_shapes,
        inputs_at=lambda index, *shapes: [broadcast_index(index, shape[:-1]) for shape in shapes],
        edges=[Setup(shape, shape) for shape in EDGES],
        large=[Setup(shape, shape) for shape in LARGE],
        paths=[path for path in ROW_PATHS if path != "outer"],
        path_of=lambda *tensors, **_: _rows(*tensors).path,
    ),
)
