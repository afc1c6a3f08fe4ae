"""Arithmetic."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gpuops.catalog.common import (
    NUMBERS,
    STEPWISE,
    TIES,
    clip,
    from_library,
    header,
    maximum,
    minimum,
    whole_numbers,
)
from gpuops.core.spec import Shape
from gpuops.numerics.derived_tolerances import CORRECTLY_ROUNDED, EXACT, composed, library_function
from gpuops.numerics.distributions import Generator, Joint, log_uniform, typical, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType, is_float
from gpuops.opdef.elementwise import Elementwise

_HEADER = header("arithmetic.cuh")
_POSITIVE = [uniform(0.1, 10), log_uniform(signed=False)]
_unary = partial(Elementwise, inputs=["x"], dtypes=NUMBERS)
_binary = partial(Elementwise, inputs=["x", "y"], dtypes=NUMBERS)


def _pow(x: Array, y: Array) -> Array:
    if is_float(x.dtype):
        return np.asarray(np.float_power(x, y))  # np.power may take a square root, wrong at -inf
    of_unit_base = np.power(x, y % 2) * (np.abs(x) == 1)
    return np.where(y < 0, of_unit_base, np.power(x, np.maximum(y, 0)))


def _draw_ordered(rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[Array]:
    """Every low bound is at most every high one, so they stay ordered under broadcasting."""
    bounds = np.sort(typical().sample((64,), dtypes[0], rng))
    low, high = (
        np.asarray(rng.choice(half, shape))
        for half, shape in zip(np.split(bounds, 2), shapes[1:], strict=True)
    )
    return [typical().sample(shapes[0], dtypes[0], rng), low, high]


OPERATORS = (
    _binary(
        "add",
        "wrapping(x) + wrapping(y)",
        doc="x + y.",
        reference=np.add,
        tolerance=CORRECTLY_ROUNDED,
        commutative=True,
        gradient="dout",
    ),
    _binary(
        "subtract",
        "wrapping(x) - wrapping(y)",
        doc="x - y.",
        reference=np.subtract,
        tolerance=CORRECTLY_ROUNDED,
        domain=[typical(), TIES],
        gradient={"x": "dout", "y": "-dout"},
    ),
    _binary(
        "multiply",
        "wrapping(x) * wrapping(y)",
        doc="x * y.",
        reference=np.multiply,
        tolerance=CORRECTLY_ROUNDED,
        commutative=True,
        gradient={"x": "dout * y", "y": "dout * x"},
    ),
    _unary(
        "negative",
        "-wrapping(x)",
        doc="-x.",
        reference=np.negative,
        tolerance=EXACT,
        gradient="-dout",
    ),
    _unary(
        "abs",
        "absolute(x)",
        preamble=_HEADER,
        doc="The magnitude of x. The least integer is its own.",
        reference=np.abs,
        tolerance=EXACT,
        gradient="dout * sign(x)",
    ),
    _unary(
        "sign",
        "sign(x)",
        preamble=_HEADER,
        doc="-1, 0 or 1. Both zeros give +0.",
        reference=np.sign,
        tolerance=EXACT,
        gradient=STEPWISE,
    ),
    _binary(
        "copysign",
        "(x & (highest<T> >> 1)) | (y & ~(highest<T> >> 1))",
        raw_bits=True,  # widening a 16-bit NaN may lose its sign
        preamble=_HEADER,
        doc="The magnitude of x with the sign of y.",
        dtypes=FLOATS,
        reference=np.copysign,
        tolerance=EXACT,
        gradient={"x": "dout * sign(x) * copysign(T(1), y)", "y": STEPWISE},
    ),
    _unary(
        "square",
        "wrapping(x) * wrapping(x)",
        doc="x * x.",
        reference=np.square,
        tolerance=CORRECTLY_ROUNDED,
        gradient="dout * 2 * x",
    ),
    _binary(
        "squared_difference",
        "(wrapping(x) - wrapping(y)) * (wrapping(x) - wrapping(y))",
        doc="The square of x - y.",
        reference=lambda x, y: np.square(x - y),
        reference_in="extended",
        tolerance=composed(roundings=3),  # the difference counts twice
        commutative=True,
        gradient={"x": "dout * 2 * (x - y)", "y": "dout * 2 * (y - x)"},
    ),
    _binary(
        "pow",
        "power(x, y)",
        preamble=_HEADER,
        doc="x to the power y. A negative integer power is 0, except of 1 and -1.",
        reference=_pow,
        reference_in="extended",
        tolerance=library_function("pow"),
        domain=[
            {"x": uniform(0.1, 9), "y": uniform(-2, 4)},
            {"x": uniform(-9, 9), "y": whole_numbers(-45, 70)},
            {"x": uniform(0.9, 1.1), "y": uniform(-1000, 1000)},
        ],
        gradient={
            "x": "y == 0 ? 0 : dout * y * pow(x, y - 1)",
            "y": "x == 0 && y >= 0 ? 0 : dout * pow(x, y) * log(x)",
        },
    ),
    _unary(
        "sqrt",
        "sqrt(x)",
        doc="The square root.",
        dtypes=FLOATS,
        reference=np.sqrt,
        tolerance=CORRECTLY_ROUNDED,
        domain=_POSITIVE,
        gradient="dout / (2 * sqrt(x))",
    ),
    from_library(
        "rsqrt",
        lambda x: 1 / np.sqrt(x),
        doc="1 over the square root.",
        domain=_POSITIVE,
        gradient="dout * rsqrt(x) / (-2 * x)",
    ),
    from_library("cbrt", np.cbrt, doc="The cube root.", gradient="dout / (3 * cbrt(x) * cbrt(x))"),
    from_library(
        "hypot",
        np.hypot,
        expression="length(x, y)",
        preamble=_HEADER,
        inputs=["x", "y"],
        doc="The length of (x, y), with no overflow on the way.",
        commutative=True,
        gradient={"x": "dout * direction(x, y)", "y": "dout * direction(y, x)"},
    ),
    _binary(
        "maximum",
        "maximum(x, y)",
        preamble=_HEADER,
        doc="The greater of x and y, with -0 below +0.",
        reference=maximum,
        tolerance=EXACT,
        domain=[typical(), TIES],
        commutative=True,
        gradient={"x": "share_if_greater(x, y, dout)", "y": "share_if_greater(y, x, dout)"},
    ),
    _binary(
        "minimum",
        "minimum(x, y)",
        preamble=_HEADER,
        doc="The lesser of x and y, with -0 below +0.",
        reference=minimum,
        tolerance=EXACT,
        domain=[typical(), TIES],
        commutative=True,
        gradient={"x": "share_if_greater(y, x, dout)", "y": "share_if_greater(x, y, dout)"},
    ),
    Elementwise(
        "clip",
        "clip(x, low, high)",
        doc="minimum(maximum(x, low), high).",
        inputs=["x", "low", "high"],
        dtypes=NUMBERS,
        reference=clip,
        tolerance=EXACT,
        domain=[typical(), Joint("ordered", _draw_ordered), TIES],
        gradient={
            "x": "low < high && low <= x && x <= high ? dout : 0",
            "low": "x < low && low < high ? dout : 0",
            "high": "x > high || low >= high ? dout : 0",
        },
    ),
)
