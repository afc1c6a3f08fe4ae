"""Sums, means and products."""

from pathlib import Path

import numpy as np

from gpuops.catalog.common import NUMBERS
from gpuops.catalog.reductions.bounds import bounded, near_overflow, row_sums, sum_error, sum_exempt
from gpuops.catalog.reductions.data import CANCELLING, FACTORS, SPARSE_SPECIALS
from gpuops.catalog.reductions.declaring import Backward, float_reducer, reduction, summed_dtype
from gpuops.engines.reduction import Reducer, summing
from gpuops.engines.stages import merge_depth
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff
from gpuops.numerics.distributions import normal, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType, is_float

_GROUP = 512  # mantissas whose product is sure to stay normal in float64


def _mean(rows: Array) -> Array:
    return np.asarray(row_sums(rows) / rows.shape[-1])


def _mean_error(dtype: DType, rows: Array) -> Array:
    """The sum's, and a rounding each for the length and the quotient, which may underflow."""
    length = rows.shape[-1]
    from_sum = sum_error(dtype, rows, merge_depth(length)) / length
    return np.asarray(from_sum + 2 * roundoff(dtype) * np.abs(_mean(rows)) + min_subnormal(dtype))


def _product_reducer(dtype: DType, length: int) -> Reducer:
    if is_float(dtype):
        return float_reducer("Product", "sums.cuh", dtype, words=2)._replace(state_bytes=16)
    header = Path(__file__).with_name("integer_product.cuh")
    return summing(dtype, dtype)._replace(struct="IntegerProduct", header=header)


def _product(rows: Array) -> Array:
    """NumPy's, with the exponents kept apart, as a long row leaves even a long double's range."""
    if not is_float(rows.dtype):
        return np.asarray(np.prod(rows, axis=-1))
    total = np.zeros(len(rows), np.int64)
    while rows.shape[-1] > 1:
        mantissas, exponents = np.frexp(rows)
        total += exponents.sum(axis=-1, dtype=np.int64)
        rows = np.multiply.reduceat(mantissas, np.arange(0, rows.shape[-1], _GROUP), axis=-1)
    return np.asarray(np.ldexp(np.prod(rows, axis=-1), np.clip(total, -9999, 9999).astype(np.intc)))


def _product_error(dtype: DType, rows: Array) -> Array:
    """In any order, n factors take n - 1 roundings, and each reaches the result whole."""
    return np.asarray(np.expm1((rows.shape[-1] - 1) * roundoff(dtype)) * np.abs(_product(rows)))


OPERATORS = (
    reduction(
        "sum",
        lambda dtype, length: summing(dtype, dtype),
        doc="Integers are summed in 64 bits, and wrap. The sum of nothing is 0.",
        dtypes=NUMBERS,
        result=summed_dtype,
        reference=row_sums,
        domain=[CANCELLING, uniform(1, 5), SPARSE_SPECIALS],
        tolerance=bounded(
            lambda dtype, rows: sum_error(dtype, rows, merge_depth(rows.shape[-1])),
            "the depth of the sum, times a roundoff of its terms' sizes",
            lambda dtype, rows: sum_exempt(dtype, rows, merge_depth(rows.shape[-1])),
        ),
        gradient=Backward("dout"),
    ),
    reduction(
        "mean",
        lambda dtype, length: float_reducer("Mean", "sums.cuh", dtype, words=2, constants=[length]),
        doc="It does not overflow on the way. The mean of nothing is NaN.",
        dtypes=FLOATS,
        reference=_mean,
        domain=[CANCELLING, normal(), uniform(1, 5), SPARSE_SPECIALS],
        tolerance=bounded(_mean_error, "the error of the sum, and 2 roundings"),
        gradient=Backward("dout / length", constants=lambda length: {"length": length}),
    ),
    reduction(
        "prod",
        _product_reducer,
        doc="Integers are multiplied in 64 bits, and wrap. Floats neither overflow nor underflow "
        "on the way. The product of nothing is 1.",
        dtypes=NUMBERS,
        result=summed_dtype,
        reference=_product,
        domain=[FACTORS],
        tolerance=bounded(
            _product_error, "a rounding for each factor", near_overflow(_product, _product_error)
        ),
        gradient=Backward(
            "times_the_others(dout, x, {mantissa, exponent, carries, zeros, infinities})",
            lambda dtype, length: float_reducer("AllFactors", "sums.cuh", dtype, words=5),
            fields=("mantissa", "exponent", "carries", "zeros", "infinities"),
            header="factors.cuh",
        ),
    ),
)
