"""Activations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from gpuops.catalog.common import NUMBERS, clip, header, maximum
from gpuops.catalog.error_function import ERFC_ULPS, erfc
from gpuops.numerics.derived_tolerances import CORRECTLY_ROUNDED, EXACT, ROUNDED_TWICE, composed
from gpuops.numerics.distributions import normal, typical, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType
from gpuops.opdef.attributes import Attr
from gpuops.opdef.elementwise import Elementwise

# The wider two reach to where float32 and float64 underflow.
_LOGISTIC = (normal(0, 3), uniform(-110, 20), uniform(-760, 40))

STEP_ROUNDINGS = 4  # of Decay, in precision.cuh
# The float64 references take an exponential of up to 1,500, computed to 2^-64 of itself.
TAIL_ULPS = 4


def exp_cutoff(x: Array) -> int:
    """References stop here: exp(-this) is still above 0, and far below any result's range."""
    return 600 if x.dtype == np.float64 else 10_000


def sigmoid(x: Array) -> Array:
    return np.asarray(scipy.special.expit(x))


def pi(like: Array) -> Any:
    return np.arccos(like.dtype.type(-1))


def normal_cdf(x: Array) -> Array:
    return erfc(np.asarray(-x / np.sqrt(x.dtype.type(2)))) / 2


def _hardsigmoid(x: Array) -> Array:
    return np.asarray(np.clip(x + 3, 0, 6) / 6)


def _hardswish(x: Array) -> Array:
    return np.asarray(np.maximum(x, -3) * _hardsigmoid(x))


def _times_own(gate: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """x * gate(x), whose limit at -inf is -0."""
    return lambda x: np.maximum(x, -exp_cutoff(x)) * gate(x)


def _tanh_gate(x: Array) -> Array:
    return sigmoid(2 * np.sqrt(2 / pi(x)) * x * (1 + 44715 * x * x / 1_000_000))


def _fast_tanh(x: Array) -> Array:
    square = np.minimum(x * x, 1e60)
    return np.asarray(x * ((27 + square) / (27 + 9 * square)))


def _activation(
    name: str, expression: str, dtypes: Sequence[DType] = FLOATS, **rest: Any
) -> Elementwise:
    defaults: dict[str, Any] = {"inputs": ["x"], "reference_in": "extended"}
    return Elementwise(
        name, expression, preamble=header("activation.cuh"), dtypes=dtypes, **defaults | rest
    )


def _finite(default: float, *examples: float) -> Attr:
    return Attr(float, default, check=math.isfinite, rule="must be finite", examples=examples)


OPERATORS = (
    _activation(
        "relu",
        "maximum<T>(x, 0)",
        NUMBERS,
        doc="maximum(x, 0).",
        reference=lambda x: maximum(x, 0),
        tolerance=EXACT,
        gradient="x > 0 ? dout : 0",
    ),
    _activation(
        "relu6",
        "clip<T>(x, 0, 6)",
        NUMBERS,
        doc="clip(x, 0, 6).",
        reference=lambda x: clip(x, 0, 6),
        tolerance=EXACT,
        domain=[uniform(-3, 9), typical()],
        kinks=[6],
        gradient="x > 0 && x < 6 ? dout : 0",
    ),
    _activation(
        "prelu",
        "x > 0 ? x : T(wrapping(x) * wrapping(y))",
        NUMBERS,
        doc="x if x > 0, else x * y.",
        inputs=["x", "y"],
        reference=lambda x, y: np.where(x > 0, x, x * y),
        reference_in="float64",
        tolerance=CORRECTLY_ROUNDED,
        gradient={"x": "x > 0 ? dout : dout * y", "y": "x > 0 ? 0 : dout * x"},
    ),
    _activation(
        "leaky_relu",
        "x > 0 ? x : x * negative_slope",
        doc="x if x > 0, else x * negative_slope.",
        attrs={"negative_slope": _finite(0.01, -2.5)},
        reference=lambda x, negative_slope: np.where(x > 0, x, x * negative_slope),
        reference_in="float64",
        tolerance={
            dtype: ROUNDED_TWICE if dtype.itemsize == 2 else CORRECTLY_ROUNDED for dtype in FLOATS
        },
        gradient="x > 0 ? dout : dout * negative_slope",
    ),
    _activation(
        "elu",
        "x > 0 ? x : alpha * expm1(x)",
        doc="x if x > 0, else alpha * expm1(x).",
        attrs={"alpha": _finite(1.0, 1.67)},
        reference=lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
        tolerance=composed(expm1=1, roundings=1),
        domain=normal(0, 3),
        gradient="x > 0 ? dout : dout * alpha * exp(x)",
    ),
    _activation(
        "sigmoid",
        "sigmoid(x)",
        doc="1 / (1 + exp(-x)).",
        reference=sigmoid,
        tolerance=composed(exp=1, roundings=2),
        domain=_LOGISTIC,
        gradient="dout * sigmoid_slope(x)",
    ),
    _activation(
        "logsigmoid",
        "-softplus(-x)",
        doc="log(sigmoid(x)).",
        reference=lambda x: scipy.special.log_expit(x),
        tolerance=composed(exp=1, log1p=1, roundings=1),
        domain=[normal(0, 3), uniform(-20, 110), uniform(-40, 760)],
        gradient="dout * sigmoid(-x)",
    ),
    _activation(
        "softplus",
        "softplus(x)",
        doc="log(1 + exp(x)).",
        reference=lambda x: np.logaddexp(0, x),
        tolerance=composed(exp=1, log1p=1, roundings=1),
        domain=_LOGISTIC,
        gradient="softplus_grad(x, dout)",
    ),
    _activation(
        "silu",
        "silu(x)",
        doc="x * sigmoid(x).",
        reference=_times_own(sigmoid),
        tolerance=composed(exp=1, roundings=3 + STEP_ROUNDINGS),
        domain=_LOGISTIC,
        gradient="silu_grad(x, dout)",
    ),
    _activation(
        "gelu",
        "gelu(x)",
        doc="x * (1 + erf(x / sqrt(2))) / 2.",
        reference=_times_own(normal_cdf),
        tolerance=composed(
            exp=1, erfcx=1, roundings=6 + STEP_ROUNDINGS, reference_ulps=ERFC_ULPS + TAIL_ULPS
        ),
        domain=[normal(), uniform(-15, 6), uniform(-39, 9)],
        gradient="gelu_grad(x, dout)",
    ),
    _activation(
        "gelu_tanh",
        "gelu_tanh(x)",
        doc="x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2.",
        reference=_times_own(_tanh_gate),
        tolerance=composed(exp=1, roundings=4 + STEP_ROUNDINGS, reference_ulps=TAIL_ULPS),
        domain=[normal(), uniform(-11, 6), uniform(-22, 9)],
        gradient="dout * gelu_tanh_slope(x)",
    ),
    _activation(
        "hardsigmoid",
        "hardsigmoid(x)",
        doc="clip(x + 3, 0, 6) / 6.",
        reference=_hardsigmoid,
        tolerance=composed(roundings=2),
        domain=uniform(-4, 4),
        kinks=[-3, 3],
        gradient="x > -3 && x < 3 ? dout / 6 : 0",
    ),
    _activation(
        "hardswish",
        "hardswish(x)",
        doc="x * hardsigmoid(x).",
        reference=_hardswish,
        tolerance=composed(roundings=3),
        domain=uniform(-4, 4),
        kinks=[-3, 3],
        gradient="hardswish_grad(x, dout)",
    ),
    _activation(
        "fast_tanh",
        "fast_tanh(x)",
        doc="x * (27 + x^2) / (27 + 9 * x^2), which is not clamped.",
        reference=_fast_tanh,
        tolerance=composed(roundings=5),
        domain=normal(0, 3),
        gradient="fast_tanh_grad(x, dout)",
    ),
)
