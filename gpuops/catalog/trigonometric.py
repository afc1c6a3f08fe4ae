"""Circular and hyperbolic functions, and their inverses."""

import numpy as np

from gpuops.catalog.common import from_library, header
from gpuops.core.spec import Shape
from gpuops.numerics.distributions import Distribution, Generator, log_uniform, normal, uniform
from gpuops.numerics.dtypes import Array, DType


def _draw_quarter_turns(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Near the zeros and poles, where reducing the argument cancels most."""
    return np.asarray(np.rint(log_uniform(1, 4e4, signed=True).draw(rng, shape, _F64)) * np.pi / 2)


_F64 = np.dtype(np.float64)
_ANGLES = (uniform(-7, 7), Distribution("quarter_turns", _draw_quarter_turns))
_UNIT = (uniform(-1, 1), uniform(0.99, 1))
_TO_OVERFLOW = (uniform(-5, 5), uniform(-90, 90), uniform(-711, 711))

OPERATORS = (
    from_library("sin", np.sin, doc="The sine.", domain=_ANGLES, gradient="dout * cos(x)"),
    from_library("cos", np.cos, doc="The cosine.", domain=_ANGLES, gradient="-dout * sin(x)"),
    from_library(
        "tan", np.tan, doc="The tangent.", domain=_ANGLES, gradient="dout * (1 + tan(x) * tan(x))"
    ),
    from_library(
        "asin",
        np.arcsin,
        doc="The inverse sine.",
        domain=_UNIT,
        gradient="dout * rsqrt(fma(-x, x, T(1)))",
    ),
    from_library(
        "acos",
        np.arccos,
        doc="The inverse cosine.",
        domain=_UNIT,
        gradient="-dout * rsqrt(fma(-x, x, T(1)))",
    ),
    from_library(
        "atan",
        np.arctan,
        doc="The inverse tangent.",
        domain=normal(0, 3),
        gradient="dout / hypot(x, T(1)) / hypot(x, T(1))",
    ),
    from_library(
        "atan2",
        np.arctan2,
        inputs=["y", "x"],
        preamble=header("arithmetic.cuh"),
        doc="The angle of the point (x, y).",
        gradient={"y": "turning(x, y, dout)", "x": "turning(-y, x, dout)"},
    ),
    from_library(
        "sinh", np.sinh, doc="The hyperbolic sine.", domain=_TO_OVERFLOW, gradient="dout * cosh(x)"
    ),
    from_library(
        "cosh",
        np.cosh,
        doc="The hyperbolic cosine.",
        domain=_TO_OVERFLOW,
        gradient="dout * sinh(x)",
    ),
    from_library(
        "tanh",
        np.tanh,
        doc="The hyperbolic tangent.",
        domain=[normal(), uniform(-20, 20)],
        gradient="dout / cosh(x) / cosh(x)",
    ),
    from_library(
        "asinh",
        np.arcsinh,
        doc="The inverse hyperbolic sine.",
        domain=normal(0, 3),
        gradient="dout / hypot(x, T(1))",
    ),
    from_library(
        "acosh",
        np.arccosh,
        doc="The inverse hyperbolic cosine.",
        domain=[uniform(1, 10), uniform(1, 1.01)],
        gradient="dout / (sqrt(x - 1) * sqrt(x + 1))",
    ),
    from_library(
        "atanh",
        np.arctanh,
        doc="The inverse hyperbolic tangent.",
        domain=_UNIT,
        gradient="dout / fma(-x, x, T(1))",
    ),
)
