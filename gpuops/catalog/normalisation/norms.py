"""layer_norm and rms_norm."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from gpuops.catalog.normalisation import norm_references as references
from gpuops.catalog.row_cases import EDGES, LARGE, SCALED_ROWS, SPIKES
from gpuops.core.kernel import Step
from gpuops.core.shape_rules import same_shape
from gpuops.core.spec import Shape, TensorSpec
from gpuops.core.tensor import Tensor
from gpuops.core.walk import Operand
from gpuops.engines.rowwise import SPLIT_PATHS, Body, Rows
from gpuops.engines.summation import sum_into, summed_into
from gpuops.errors import ShapeError
from gpuops.numerics.distributions import normal
from gpuops.numerics.dtypes import FLOATS
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Setup
from gpuops.opdef.templated import Templated

_HEADER = Path(__file__).with_suffix(".cuh")
_FORWARD = Body(_HEADER, "Norm", passes=1, may_repeat=True)
_BACKWARD = Body(_HEADER, "NormGradient", staged=2, passes=2, may_repeat=True)
_MAX_EPS = 1e30  # so that it fits float32 beside a row's squares


def _shape(
    x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None = None, *, eps: float
) -> TensorSpec:
    span = weight.shape
    if bias is not None:
        span = same_shape("the shapes of weight and bias", span, bias.shape)
    if () in (x.shape, span):
        raise ShapeError(f"x and weight need an axis, but have the shapes {x.shape} and {span}")
    if x.shape is None or span is None:
        return TensorSpec(x.shape, x.dtype)
    last = same_shape("the last axes of x and the shape of weight", x.shape[-len(span) :], span)
    return TensorSpec((*x.shape[: -len(span)], *(last or ())), x.dtype)


def _rows(
    body: Body, axes: int, x: Tensor, second: Tensor, third: Tensor | None, out: Tensor
) -> Rows:
    inputs = [None if t is None else Operand.broadcast(t, x.ndim) for t in (x, second, third)]
    return Rows(body, x.shape, range(x.ndim)[-axes:], inputs, Operand.broadcast(out, x.ndim))


def _forward_rows(x: Tensor, weight: Tensor, *rest: Tensor) -> Rows:
    *bias, out = rest
    return _rows(_FORWARD, weight.ndim, x, weight, bias[0] if bias else None, out)


def _bind(rows: Rows, is_centred: bool, eps: float) -> Step:
    return rows.bind(np.float64(math.sqrt(eps)), np.int32(is_centred))


def _for_x(is_centred: bool, x: Tensor, weight: Tensor, *rest: Tensor, eps: float) -> None:
    *_, dout, dx = rest
    _bind(_rows(_BACKWARD, weight.ndim, x, dout, weight, dx), is_centred, eps)()


def _for_weight(is_centred: bool, x: Tensor, *rest: Tensor, eps: float) -> None:
    *_, dout, dweight = rest
    with summed_into(dweight, x.shape) as terms:
        _bind(_rows(_FORWARD, dweight.ndim, x, dout, None, terms), is_centred, eps)()


def _for_bias(*tensors: Tensor, eps: float) -> None:
    *_, dout, dbias = tensors
    sum_into(dbias, dout)


def _declare(name: str, is_centred: bool, doc: str, **gradients: Callable[..., None]) -> Templated:
    gradients = {
        "x": partial(_for_x, is_centred),
        "weight": partial(_for_weight, is_centred),
        **gradients,
    }

    def setup(shape: Shape, axes: int = 1) -> Setup:
        return Setup(shape, *[shape[-axes:]] * (len(gradients) - 1))

    def shapes(shape: Shape) -> list[Setup]:
        return [setup(shape, axes) for axes in (1, 2, len(shape)) if 1 <= axes <= len(shape)]

    return Templated(
        name,
        doc=f"{doc}, over the trailing axes that weight spans.",
        prepare=lambda *tensors, eps: _bind(_forward_rows(*tensors), is_centred, eps),
        gradient=gradients,
        shape_rule=_shape,
        inputs=list(gradients),
        dtypes=FLOATS,
        attrs={"eps": Attr(float, 1e-5, minimum=0, maximum=_MAX_EPS, examples=[0, 8])},
        reference=references.normalise,
        reference_in="extended",
        domain=[normal(), *({"x": rows} for rows in (normal(1e4, 1), SPIKES, SCALED_ROWS))],
        tolerance=Tolerance(
            ulp=1,
            bound=references.error_bound,
            exempt=references.is_undecided,
            signed_zero=False,
            reason="the error of the row's moments, from the depth of their sums",
        ),
        in_place=True,
        shapes=shapes,
        edges=[*map(setup, EDGES), setup((3, 5, 24), axes=2)],
        large=map(setup, LARGE),
        paths=[path for path in SPLIT_PATHS if "outer" not in path],
        path_of=lambda *tensors, eps: _forward_rows(*tensors).path,
    )


OPERATORS = (
    _declare(
        "layer_norm", True, "(x - mean) / sqrt(variance + eps) * weight + bias", bias=_for_bias
    ),
    _declare("rms_norm", False, "x / sqrt(mean(x²) + eps) * weight"),
)
