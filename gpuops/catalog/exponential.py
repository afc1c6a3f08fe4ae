"""Exponentials and logarithms."""

import math

import numpy as np

from gpuops.catalog.common import TIES, from_library, header
from gpuops.numerics.derived_tolerances import composed
from gpuops.numerics.distributions import log_uniform, normal, uniform
from gpuops.numerics.dtypes import FLOATS, Array
from gpuops.opdef.elementwise import Elementwise

# The wider two reach from underflow to overflow, in float32 and in float64.
_EXPONENTS = (uniform(-10, 10), uniform(-105, 90), uniform(-746, 711))
_POSITIVE = (uniform(0.1, 10), uniform(0.9, 1.1), log_uniform(signed=False))


def _logaddexp_terms(x: Array, y: Array) -> Array:
    """The greater input, the logarithm added to it, and what rounding their gap does to that."""
    gap = np.abs(x - y)
    return np.asarray(np.abs(np.maximum(x, y)) + (1 + gap) * np.log1p(np.exp(-gap)))


OPERATORS = (
    from_library(
        "exp", np.exp, doc="e to the power x.", domain=_EXPONENTS, gradient="dout * exp(x)"
    ),
    from_library(
        "exp2",
        np.exp2,
        doc="2 to the power x.",
        domain=[uniform(-10, 10), uniform(-151, 129), uniform(-1076, 1025)],
        gradient=f"dout * exp2(x) * T({math.log(2)})",
    ),
    from_library(
        "expm1",
        np.expm1,
        doc="exp(x) - 1, accurate near 0.",
        domain=[normal(), *_EXPONENTS[1:]],
        gradient="dout * exp(x)",
    ),
    from_library(
        "log", np.log, doc="The natural logarithm.", domain=_POSITIVE, gradient="dout / x"
    ),
    from_library(
        "log2",
        np.log2,
        doc="The logarithm to base 2.",
        domain=_POSITIVE,
        gradient=f"dout / T({math.log(2)}) / x",
    ),
    from_library(
        "log10",
        np.log10,
        doc="The logarithm to base 10.",
        domain=_POSITIVE,
        gradient=f"dout / T({math.log(10)}) / x",
    ),
    from_library(
        "log1p",
        np.log1p,
        doc="log(1 + x), accurate near 0.",
        domain=[uniform(-0.9, 5), uniform(-1, -0.99)],
        kinks=[-1],
        gradient="dout / (1 + x)",
    ),
    Elementwise(
        "logaddexp",
        "maximum(x, y) + softplus(x == y ? 0 : -fabs(x - y))",  # two infinities have no gap
        preamble=header("activation.cuh"),
        doc="log(exp(x) + exp(y)), with no overflow on the way.",
        inputs=["x", "y"],
        dtypes=FLOATS,
        reference=np.logaddexp,
        reference_in="extended",
        tolerance=composed(
            exp=1, log1p=1, roundings=2, terms=_logaddexp_terms, cancels="where the sum is near 1"
        ),
        domain=[normal(0, 3), TIES, *_EXPONENTS[1:]],
        commutative=True,
        gradient={
            "x": "dout * sigmoid(x == y ? 0 : x - y)",
            "y": "dout * sigmoid(x == y ? 0 : y - x)",
        },
    ),
)
