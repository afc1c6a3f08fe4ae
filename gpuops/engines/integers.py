"""The host's half of integers.cuh."""

import numpy as np

from gpuops.numerics.dtypes import DType


def integer_type(dtype: DType) -> np.generic:
    """The struct `IntegerType` of integers.cuh."""
    return np.int32(-dtype.itemsize if dtype.kind == "i" else dtype.itemsize)
