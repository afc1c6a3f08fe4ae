"""Exponentials."""

import numpy as np

from gpuops.core.elementwise import Elementwise
from gpuops.numerics.distributions import uniform
from gpuops.numerics.dtypes import FLOATS
from gpuops.numerics.tolerance import library_function

OPERATORS = (
    Elementwise(
        "exp",
        "exp(x)",
        doc="e to the power of x.",
        inputs=["x"],
        dtypes=FLOATS,
        reference=np.exp,
        extended_reference=True,
        # The wider two reach from underflow to overflow, in float32 and in float64.
        domain=[uniform(-10, 10), uniform(-105, 90), uniform(-746, 711)],
        tolerance=library_function("exp", float32=2, float64=1),
    ),
)
