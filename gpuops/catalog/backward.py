"""Backward passes: y times a derivative at x."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuops.catalog.activation import STEP_ROUNDINGS, TAIL_ULPS, exp_cutoff, normal_cdf, pi, sigmoid
from gpuops.catalog.common import NUMBERS, STEPWISE, header
from gpuops.catalog.error_function import ERFC_ULPS
from gpuops.numerics.derived_tolerances import CORRECTLY_ROUNDED, EXACT, composed
from gpuops.numerics.distributions import Distribution, log_uniform, normal, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType
from gpuops.opdef.elementwise import Elementwise
from gpuops.opdef.gradient import NoGradient

_Parts = Callable[[Array], tuple[Array, Array]]


def _backward(
    name: str,
    reference: Callable[[Array, Array], Array],
    x_gradient: str | NoGradient,
    dtypes: Sequence[DType] = FLOATS,
    expression: str = "",
    **rest: Any,
) -> Elementwise:
    """Each is linear in y, so it is its own gradient for y."""
    expression = expression or f"{name}(x, {{y}})"
    defaults: dict[str, Any] = {
        "reference_in": "extended",
        "doc": f"y times the derivative of {name.removesuffix('_grad')} at x.",
    }
    return Elementwise(
        name,
        expression.format(y="y"),
        preamble=header("backward.cuh"),
        inputs=["x", "y"],
        dtypes=dtypes,
        reference=reference,
        gradient={"x": x_gradient, "y": expression.format(y="dout")},
        **defaults | rest,
    )


def _into_the_tail(body: Distribution, *ends: float) -> list[dict[str, Distribution]]:
    """With y of every size, since a large one brings back a derivative that underflows."""
    return [{"x": body}, *({"x": uniform(-end, end / 10), "y": log_uniform()} for end in ends)]


def _capped(x: Array) -> Array:
    return np.clip(x, -exp_cutoff(x), exp_cutoff(x))


def _silu_parts(x: Array) -> tuple[Array, Array]:
    x = _capped(x)
    return sigmoid(x), x * sigmoid(x) * sigmoid(-x)


def _gelu_parts(x: Array) -> tuple[Array, Array]:
    edge = math.sqrt(2 * exp_cutoff(x))
    x = np.clip(x, -edge, edge)
    return normal_cdf(x), x * np.exp(-x * x / 2) / np.sqrt(2 * pi(x))


def _sum_of(parts: _Parts) -> Callable[[Array, Array], Array]:
    return lambda x, y: np.add(*parts(x)) * y


def _size_of(parts: _Parts) -> Callable[[Array, Array], Array]:
    return lambda x, y: np.add(*np.abs(parts(x))) * y


def _between(x: Array, low: int, high: int) -> Array:
    return np.where(np.isnan(x), x, (low < x) & (x < high))


def _fast_tanh_grad(x: Array, y: Array) -> Array:
    x = np.clip(x, -1e30, 1e30)
    return np.asarray(((3 - x) * (3 + x) / (9 + 3 * x * x)) ** 2 * y)


OPERATORS = (
    _backward(
        "abs_grad",
        lambda x, y: np.where(x != x, x, np.where(x > 0, y, -y)),
        STEPWISE,
        NUMBERS,
        doc="y if x > 0, else -y.",
        tolerance=EXACT,
    ),
    _backward(
        "sigmoid_grad",
        lambda x, y: x * (1 - x) * y,
        "dout * y * (1 - 2 * x)",
        NUMBERS,
        doc="x * (1 - x) * y, where x is the result of sigmoid.",
        tolerance=composed(roundings=3),
    ),
    _backward(
        "tanh_grad",
        lambda x, y: (1 - x) * (1 + x) * y,
        "dout * y * -2 * x",
        NUMBERS,
        doc="(1 - x^2) * y, where x is the result of tanh.",
        tolerance=composed(roundings=2),
    ),
    _backward(
        "fast_tanh_grad",
        _fast_tanh_grad,
        "dout * fast_tanh_curvature(x) * y",
        tolerance=composed(roundings=9),  # the ratio's three count twice
        domain={"x": normal(0, 3)},
        kinks=[-3, 3],
    ),
    _backward(
        "hardswish_grad",
        lambda x, y: np.where(x < -3, 0, np.where(x > 3, 1, (2 * x + 3) / 6)) * y,
        "fabs(x) <= 3 ? dout / 3 * y : 0",
        doc="y times the derivative of hardswish at x, which is (2 * x + 3) / 6 on [-3, 3].",
        tolerance=composed(roundings=3),
        domain={"x": uniform(-4, 4)},
        kinks=[-3, -1.5, 3],
    ),
    _backward(
        "hardsigmoid_grad",
        lambda x, y: _between(x, -3, 3) * y / 6,
        STEPWISE,
        expression="between<T>(x, -3, 3) * {y} / 6",
        doc="y times the derivative of hardsigmoid at x, which is 0 at -3 and 3.",
        reference_in="float64",
        tolerance=CORRECTLY_ROUNDED,
        domain={"x": uniform(-4, 4)},
        kinks=[-3, 3],
    ),
    _backward(
        "relu6_grad",
        lambda x, y: _between(x, 0, 6) * y,
        STEPWISE,
        expression="between<T>(x, 0, 6) * {y}",
        doc="y times the derivative of relu6 at x, which is 0 at 0 and 6.",
        tolerance=EXACT,
        domain={"x": uniform(-3, 9)},
        kinks=[6],
    ),
    Elementwise(
        "prelu_grad",
        "x > 0 ? y : y * z",
        doc="y if x > 0, else y * z.",
        inputs=["x", "y", "z"],
        dtypes=FLOATS,
        reference=lambda x, y, z: np.where(x > 0, y, y * z),
        tolerance=CORRECTLY_ROUNDED,
        gradient={"x": STEPWISE, "y": "x > 0 ? dout : dout * z", "z": "x > 0 ? 0 : dout * y"},
    ),
    _backward(
        "softplus_grad",
        lambda x, y: sigmoid(_capped(x)) * y,
        "dout * sigmoid_slope(x) * y",
        tolerance=composed(exp=1, roundings=3 + STEP_ROUNDINGS),
        domain=_into_the_tail(normal(0, 3), 200, 1500),
    ),
    _backward(
        "silu_grad",
        _sum_of(_silu_parts),
        "dout * sigmoid_slope(x) * (2 - capped_size(x) * tanh(fabs(x) / 2)) * y",
        tolerance=composed(
            exp=2, roundings=8 + STEP_ROUNDINGS, terms=_size_of(_silu_parts), cancels="near -1.28"
        ),
        domain=_into_the_tail(normal(0, 3), 200, 1500),
    ),
    _backward(
        "gelu_grad",
        _sum_of(_gelu_parts),
        "dout * gelu_curvature(x) * y",
        tolerance=composed(
            exp=1,
            erfcx=1,
            roundings=7 + STEP_ROUNDINGS,
            reference_ulps=ERFC_ULPS + TAIL_ULPS,
            terms=_size_of(_gelu_parts),
            cancels="near -0.75",
        ),
        domain=_into_the_tail(normal(), 21, 55),
    ),
    _backward(
        "asinh_grad",
        lambda x, y: y / np.hypot(x, 1),
        "asinh_grad(x, dout) * y * -x / fma(x, x, T(1))",
        doc="y / sqrt(x^2 + 1).",
        tolerance=composed(roundings=3),
        domain={"x": normal(0, 3)},
    ),
    _backward(
        "acosh_grad",
        lambda x, y: y / np.sqrt((np.abs(x) - 1) * (np.abs(x) + 1)),
        "acosh_grad(x, dout) * y * -x / fma(x, x, T(-1))",
        doc="y / sqrt(x^2 - 1).",
        tolerance=composed(roundings=3),
        domain=[{"x": uniform(1, 10)}, {"x": uniform(1, 1.01)}],
    ),
    _backward(
        "atanh_grad",
        lambda x, y: y / ((1 - x) * (1 + x)),
        "atanh_grad(x, dout) * atanh_grad(x, y) * 2 * x",
        doc="y / (1 - x^2).",
        tolerance=composed(roundings=2),
        domain=[{"x": uniform(-1, 1)}, {"x": uniform(0.99, 1)}],
    ),
)
