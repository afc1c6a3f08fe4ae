"""What the three operators share on the host."""

import numpy as np

from gpuops.numerics.dtypes import Array, DType


def finite_part(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def integer_type(dtype: DType) -> np.generic:
    """The struct `IntegerType` of integers.cuh."""
    return np.int32(-dtype.itemsize if dtype.kind == "i" else dtype.itemsize)
