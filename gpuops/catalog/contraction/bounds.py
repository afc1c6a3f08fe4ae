"""The error bound of a sum of products, and where overflow leaves it no one right value."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuops.catalog.common import finite_part, whole_numbers
from gpuops.catalog.contraction.gemm import SplitK
from gpuops.catalog.contraction.mma_tiles import MmaInputs, mma_inputs
from gpuops.engines.tensor_cores import as_aligned, mma_roundoffs
from gpuops.numerics.derived_tolerances import min_subnormal, overflow_threshold, roundoff
from gpuops.numerics.distributions import normal, uniform
from gpuops.numerics.dtypes import Array, DType, compute_dtype, float_info
from gpuops.numerics.tolerance import Tolerance
from gpuops.opdef.attributes import Attr
from gpuops.opdef.reference import judged_capability

# Positive terms do not cancel, and whole ones sum exactly, so that one lost among many shows.
DOMAINS = (normal(), uniform(0.25, 1), whole_numbers(-2, 2))

TF32 = Attr(bool, False, doc="lets tensor cores multiply float32, rounded to 10 fraction bits")

_TF32_DIGITS = 11
_TF32_ROUNDOFFS = 1 << 24 - _TF32_DIGITS  # of float32, in one rounding to tf32


class Roundings(NamedTuple):
    total: int  # in one result
    depth: float  # the most that one term passes through, or what tensor cores lose in their place
    mma_inputs: MmaInputs | None = None


def gemm_roundings(dtype: DType, tf32: bool, terms: int, span: int, split: SplitK) -> Roundings:
    """On the card that is judged, for `terms` products that lie among `span` levels of K.

    FMAs round once for each product of a split-K slice. Each further slice rounds once more.
    """
    capability, merges = judged_capability(), split.slices - 1
    inputs, in_a_slice = mma_inputs(dtype, capability, tf32), min(terms, split.depth)
    if not inputs:
        return Roundings(terms + merges, min(in_a_slice + merges, terms))
    cuts = mma_roundoffs(in_a_slice, capability, inputs, span=split.depth if merges else span)
    return Roundings(
        terms + merges, cuts + merges + 2 * _TF32_ROUNDOFFS * (inputs == "tf32"), inputs
    )


def rounding_error(dtype: DType, sizes: Array, roundings: Roundings) -> Array:
    """((1 + u)^depth - 1) * sizes, for a sum whose terms' absolute values add up to `sizes`.

    Each rounding on a term's way scales it by at most 1 + u, where u is the unit roundoff. Among
    subnormals it adds at most the smallest of them instead. The reference's own sum, in any order,
    is off by at most one of its own roundoffs for each term.
    """
    growth = np.expm1(roundings.depth * np.log1p(roundoff(dtype)))
    share = growth + roundings.total * np.finfo(sizes.dtype).eps / 2
    return np.where(sizes > 0, share * sizes + roundings.total * min_subnormal(dtype), 0)


def _apply(change: Callable[[Array], Array], inputs: Sequence[Any]) -> list[Any]:
    return [None if array is None else change(array) for array in inputs]


def _counted(factor: Array, dtype: DType, inputs: MmaInputs) -> Array:
    """A factor's sizes on tensor cores. tf32 may move a subnormal by a whole unit, and not half."""
    is_doubled = inputs == "tf32" and factor < float_info(dtype).smallest_normal
    return as_aligned(factor, dtype) * np.where(is_doubled, 2, 1)


def sum_error(
    reference: Callable[..., Array], dtype: DType, roundings: Roundings, inputs: Sequence[Any]
) -> Array:
    """For a reference of two factors, and perhaps an addend, which may be None."""
    x, y, *addend = _apply(lambda array: np.abs(finite_part(array)), inputs)
    if roundings.mma_inputs:
        x, y = (_counted(factor, dtype, roundings.mma_inputs) for factor in (x, y))
    sizes = reference(x, y, *addend)
    error = rounding_error(dtype, sizes, roundings)
    if (
        roundings.mma_inputs == "tf32"
        and max(x.max(initial=0), y.max(initial=0)) > 1 << _TF32_DIGITS
    ):
        return error
    if all(array is None or (array == np.trunc(array)).all() for array in inputs):
        # Every partial sum is then a whole number, which up to here is neither rounded nor cut.
        return np.where(sizes <= 2 << float_info(compute_dtype(dtype)).nmant, 0, error)
    return error


def sum_of_products(
    reference: Callable[..., Array], count_roundings: Callable[..., Roundings]
) -> Tolerance:
    """`count_roundings` gets the dtype, and then the reference's arguments."""

    def bound(dtype: DType, *inputs: Any, **attrs: Any) -> Array:
        roundings = count_roundings(dtype, *inputs, **attrs)
        return sum_error(partial(reference, **attrs), dtype, roundings, inputs)

    def exempt(dtype: DType, *inputs: Any, **attrs: Any) -> Array:
        """Where a finite result, an infinity or NaN may come of the order of the sum."""
        finite, top = _apply(finite_part, inputs), float(float_info(dtype).max)
        largest = [0 if array is None else np.abs(array).max(initial=0) for array in finite]
        if largest[0] * largest[1] * inputs[1].size + sum(largest[2:]) < top / 2:
            return np.zeros((), bool)

        exact, error = reference(*inputs, **attrs), bound(dtype, *inputs, **attrs)
        roundings = count_roundings(dtype, *inputs, **attrs)
        x, y, *addend = _apply(lambda x: np.maximum(x, 0), finite)
        minus_x, minus_y, *minus_addend = _apply(lambda x: np.maximum(-x, 0), finite)

        def may_overflow(with_x: Array, with_minus_x: Array, rest: list[Any]) -> Array:
            sizes = reference(x, with_x, *rest, **attrs) + reference(minus_x, with_minus_x, **attrs)
            reach = sizes + rounding_error(dtype, sizes, roundings)
            return np.asarray(reach > float(float_info(compute_dtype(dtype)).max))

        upward, downward = may_overflow(y, minus_y, addend), may_overflow(minus_y, y, minus_addend)
        threshold = overflow_threshold(dtype)
        is_infinite = np.abs(exact) - error > threshold
        is_near = np.abs(exact) + error >= threshold
        the_other_way = np.where(exact > 0, downward, upward)
        is_exempt = np.where(is_infinite, the_other_way, is_near | upward | downward)
        return np.asarray(is_exempt & ~np.isnan(exact))

    return Tolerance(
        ulp=1,
        bound=bound,
        exempt=exempt,
        signed_zero=False,
        reason="the error of a sum of products, from its depth and the size of its terms",
    )
