"""The error function and its relatives."""

import math

import numpy as np
import scipy

from gpuops.catalog.common import from_library, header
from gpuops.numerics.distributions import log_uniform, normal, uniform
from gpuops.numerics.dtypes import Array

# SciPy has these only in float64, and states no bound. The tests hold it to these, against mpmath.
ERF_ULPS, ERFC_ULPS = 4, 8

_SLOPE = f"T({2 / math.sqrt(math.pi)})"  # of erf at 0


def erfc(x: Array) -> Array:
    """In its tail SciPy's rounds x * x, which loses float64's last digits."""
    double = x.astype(np.float64)
    if x.dtype == double.dtype:
        return np.asarray(scipy.special.erfc(x))
    tail = scipy.special.erfcx(double) * np.exp(-x * x)
    return np.asarray(np.where(x > 0.5, tail, scipy.special.erfc(double)))


def _erfinv(x: Array) -> Array:
    return np.asarray(np.copysign(scipy.special.erfinv(x.astype(np.float64)), x))


def _erfcinv(x: Array) -> Array:
    """SciPy's halves its argument, which rounds a subnormal. It gives -0 for 1."""
    double = x.astype(np.float64)
    from_log = -scipy.special.ndtri_exp(np.log(x / 2).astype(np.float64)) / math.sqrt(2)
    is_tiny = (x > 0) & (x < 1e-300)
    return np.asarray(np.where(is_tiny, from_log, scipy.special.erfcinv(double) + 0.0))


OPERATORS = (
    from_library(
        "erf",
        lambda x: scipy.special.erf(x.astype(np.float64)),
        reference_ulps=ERF_ULPS,
        doc="The error function.",
        domain=[normal(), uniform(-6, 6)],
        gradient=f"dout * {_SLOPE} * exp(-x * x)",
    ),
    from_library(
        "erfc",
        erfc,
        reference_ulps=ERFC_ULPS,
        doc="1 - erf(x), accurate in its tail.",
        domain=[normal(), uniform(0, 10.1), uniform(0, 27.3)],
        gradient=f"-dout * {_SLOPE} * exp(-x * x)",
    ),
    from_library(
        "erfinv",
        _erfinv,
        expression="inverse_erf(x)",
        preamble=header("error_function.cuh"),
        reference_ulps=ERF_ULPS,
        doc="The inverse of erf.",
        domain=[uniform(-1, 1), uniform(0.99, 1)],
        gradient=f"dout / {_SLOPE} * exp(erfinv(x) * erfinv(x))",
    ),
    from_library(
        "erfcinv",
        _erfcinv,
        reference_ulps=ERFC_ULPS,
        doc="The inverse of erfc.",
        domain=[uniform(0, 2), log_uniform(high=1)],
        kinks=[2],
        gradient=f"-dout / {_SLOPE} * exp(erfcinv(x) * erfcinv(x))",
    ),
)
