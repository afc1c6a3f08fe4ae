"""Quotients and remainders."""

from functools import partial

import numpy as np

from gpuops.catalog.common import NUMBERS, STEPWISE, header, whole_numbers
from gpuops.numerics.derived_tolerances import CORRECTLY_ROUNDED, EXACT
from gpuops.numerics.distributions import log_uniform, uniform
from gpuops.numerics.dtypes import FLOATS, INTEGERS
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.elementwise import Elementwise

# Equal ranges would make nearly every quotient 0, 1 or -1.
_DOMAINS = (
    {"x": uniform(-100, 100), "y": log_uniform(2, 20, signed=True)},
    whole_numbers(-12, 12),  # exact multiples, and zeros
)
_HEADER = header("division.cuh")
_division = partial(Elementwise, preamble=_HEADER, inputs=["x", "y"], domain=_DOMAINS)

OPERATORS = (
    Elementwise(
        "divide",
        "x / y",
        doc="x / y.",
        inputs=["x", "y"],
        dtypes=FLOATS,
        reference=np.divide,
        tolerance=CORRECTLY_ROUNDED,
        domain=uniform(1, 5),
        gradient={"x": "dout / y", "y": "-dout * (x / y) / y"},
    ),
    Elementwise(
        "reciprocal",
        "1 / x",
        doc="1 / x.",
        inputs=["x"],
        dtypes=FLOATS,
        reference=np.reciprocal,
        tolerance=CORRECTLY_ROUNDED,
        domain=log_uniform(0.1, 10, signed=True),
        gradient="-dout / x / x",
    ),
    _division(
        "floor_divide",
        "floor_divide(x, y)",
        doc="x // y as NumPy has it: 1.0 // 0.1 is 9. An integer over 0 is 0.",
        dtypes=NUMBERS,
        reference=np.floor_divide,
        reference_in="compute",
        tolerance=Tolerance(reason="NumPy's steps in the compute type define it"),
        gradient=STEPWISE,
    ),
    _division(
        "trunc_divide",
        "trunc_divide(x, y)",
        doc="x / y toward zero. Over 0 it is 0, and the least integer over -1 wraps.",
        dtypes=INTEGERS,
        reference=lambda x, y: np.floor_divide(x - np.fmod(x, y), y),
        tolerance=EXACT,
    ),
    _division(
        "remainder",
        "floor_remainder(x, y)",
        doc="x % y with the sign of y. An integer modulo 0 is 0.",
        dtypes=NUMBERS,
        reference=np.remainder,
        tolerance=CORRECTLY_ROUNDED,
        gradient={"x": "dout", "y": "-dout * floor_divide(x, y)"},
    ),
    _division(
        "fmod",
        "trunc_remainder(x, y)",
        doc="x % y with the sign of x. An integer modulo 0 is 0.",
        dtypes=NUMBERS,
        reference=np.fmod,
        tolerance=EXACT,
        gradient={"x": "dout", "y": "-dout * rint((x - fmod(x, y)) / y)"},
    ),
)
