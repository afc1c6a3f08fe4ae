"""Conversion between dtypes."""

import numpy as np

from gpuops.catalog.common import header
from gpuops.core.spec import Shape
from gpuops.numerics.distributions import Distribution, Generator, uniform
from gpuops.numerics.dtypes import (
    BOOL,
    FLOATS,
    INTEGERS,
    TENSOR_DTYPES,
    Array,
    DType,
    bits,
    float_info,
    integer_range,
    is_float,
    unsigned_dtype,
)
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.elementwise import Elementwise


def _astype(x: Array, dtype: DType) -> Array:
    if dtype == BOOL:
        return np.asarray(x != 0)
    if dtype in INTEGERS and is_float(x.dtype):
        whole = np.trunc(np.nan_to_num(x).astype(np.longdouble))
        lowest, highest = np.array(integer_range(dtype), dtype).astype(np.longdouble)
        return np.asarray(np.clip(whole, lowest, highest))
    return x  # every reference's result is then rounded once, or wrapped


def _draw_near_ties(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Midway between two narrower floats, or one step off, where rounding twice shows."""
    if dtype == BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    unsigned, one = unsigned_dtype(dtype), unsigned_dtype(dtype).type(1)
    if is_float(dtype):
        start, digits = uniform(-1000, 1000).sample(shape, dtype, rng), float_info(dtype).nmant
    else:
        digits = integer_range(dtype)[1].bit_length() - 1
        start = uniform(2**digits, integer_range(dtype)[1]).sample(shape, dtype, rng)
    kept = rng.choice([float_info(target).nmant for target in FLOATS], shape)
    half = one << np.maximum(digits - kept - 1, 0).astype(unsigned)
    tie = bits(start) & ~(half - one) | half
    return np.asarray(tie + rng.integers(0, 3, shape, unsigned) - one).view(dtype)


OPERATORS = (
    Elementwise(
        "astype",
        "convert<Out>(x)",
        preamble=header("conversion.cuh"),
        doc="x as dtype. Floats become integers by truncating and saturating, with 0 for NaN. "
        "What a float cannot hold becomes infinite, or NaN in float8_e4m3fn.",
        inputs=["x"],
        dtypes=TENSOR_DTYPES,
        attrs={"dtype": Attr(np.dtype, examples=["float32"], choices=TENSOR_DTYPES)},
        output="dtype",
        reference=_astype,
        tolerance=Tolerance(reason="it rounds once"),
        domain=[uniform(-300, 300), Distribution("near_ties", _draw_near_ties)],
        kinks=[sign * 2.0**n for n in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (-1, 1)],
        gradient="dout",
    ),
)
