"""The arithmetic that IEEE 754 rounds correctly.

Rounding to a wider format first does no harm to these results, if it has over twice the digits.
So 16-bit floats can compute in float32, and float64 serves as the reference for all the others.
"""

import numpy as np

from gpuops.core.elementwise import Elementwise
from gpuops.numerics.distributions import uniform
from gpuops.numerics.dtypes import FLOATS, INTEGERS
from gpuops.numerics.tolerance import CORRECTLY_ROUNDED

OPERATORS = (
    Elementwise(
        "add",
        "wrapping(x) + wrapping(y)",
        doc="x + y.",
        inputs=["x", "y"],
        dtypes=FLOATS + INTEGERS,
        reference=np.add,
        tolerance=CORRECTLY_ROUNDED,
    ),
    Elementwise(
        "multiply",
        "wrapping(x) * wrapping(y)",
        doc="x * y.",
        inputs=["x", "y"],
        dtypes=FLOATS + INTEGERS,
        reference=np.multiply,
        tolerance=CORRECTLY_ROUNDED,
    ),
    Elementwise(
        "divide",
        "x / y",
        doc="x / y.",
        inputs=["x", "y"],
        dtypes=FLOATS,
        reference=np.divide,
        domain=uniform(1, 5),
        tolerance=CORRECTLY_ROUNDED,
    ),
)
