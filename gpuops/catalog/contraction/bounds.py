"""The error bound of a sum of products, and where overflow leaves it no one right value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuops.catalog.common import whole_numbers
from gpuops.numerics.derived_tolerances import min_subnormal, roundoff
from gpuops.numerics.distributions import normal, uniform
from gpuops.numerics.dtypes import Array, DType, compute_dtype, float_info
from gpuops.numerics.tolerance import Tolerance

# Positive terms do not cancel, and whole ones sum exactly, so that one lost among many shows.
DOMAINS = (normal(), uniform(0.25, 1), whole_numbers(-2, 2))


class Roundings(NamedTuple):
    total: int  # in one result
    depth: int  # the most that one term passes through


def rounding_error(dtype: DType, sizes: Array, roundings: Roundings) -> Array:
    """((1 + u)^depth - 1) * sizes, for a sum whose terms' absolute values add up to `sizes`.

    Each rounding on a term's way scales it by at most 1 + u, where u is the unit roundoff. Among
    subnormals it adds at most the smallest of them instead. The reference's own sum, in any order,
    is off by at most one of its own roundoffs for each term.
    """
    growth = np.expm1(roundings.depth * np.log1p(roundoff(dtype)))
    share = growth + roundings.total * np.finfo(sizes.dtype).eps / 2
    return np.where(sizes > 0, share * sizes + roundings.total * min_subnormal(dtype), 0)


def _finite_part(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def sum_of_products(
    reference: Callable[..., Array], count_roundings: Callable[..., Roundings]
) -> Tolerance:
    """For a reference of two factors, and perhaps an addend, which may be None.

    `count_roundings` gets the result's size, and then the reference's arguments.
    """

    def apply(change: Callable[[Array], Array], inputs: Any) -> list[Any]:
        return [None if array is None else change(array) for array in inputs]

    def bound(dtype: DType, *inputs: Any, **attrs: Any) -> Array:
        sizes = reference(*apply(lambda array: np.abs(_finite_part(array)), inputs), **attrs)
        error = rounding_error(dtype, sizes, count_roundings(sizes.size, *inputs, **attrs))
        if all(array is None or (array == np.trunc(array)).all() for array in inputs):
            # Every partial sum is then a whole number, which up to here needs no rounding.
            return np.where(sizes <= 2 << float_info(compute_dtype(dtype)).nmant, 0, error)
        return error

    def exempt(dtype: DType, *inputs: Any, **attrs: Any) -> Array:
        """Where a finite result, an infinity or NaN may come of the order of the sum."""
        finite, top = apply(_finite_part, inputs), float(float_info(dtype).max)
        largest = [0 if array is None else np.abs(array).max(initial=0) for array in finite]
        if largest[0] * largest[1] * inputs[1].size + sum(largest[2:]) < top / 2:
            return np.zeros((), bool)

        exact, error = reference(*inputs, **attrs), bound(dtype, *inputs, **attrs)
        roundings = count_roundings(exact.size, *inputs, **attrs)
        x, y, *addend = apply(lambda x: np.maximum(x, 0), finite)
        minus_x, minus_y, *minus_addend = apply(lambda x: np.maximum(-x, 0), finite)

        def may_overflow(with_x: Array, with_minus_x: Array, rest: list[Any]) -> Array:
            sizes = reference(x, with_x, *rest, **attrs) + reference(minus_x, with_minus_x, **attrs)
            reach = sizes + rounding_error(dtype, sizes, roundings)
            return np.asarray(reach > float(float_info(compute_dtype(dtype)).max))

        upward, downward = may_overflow(y, minus_y, addend), may_overflow(minus_y, y, minus_addend)
        # Past the largest float by half a ULP, a result rounds to infinity.
        threshold = exact.dtype.type(2) ** int(float_info(dtype).maxexp) / 2 + top / 2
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
