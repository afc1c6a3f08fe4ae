"""Comparisons and classes of floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuops.catalog.common import BOOL_RESULT, TIES
from gpuops.core.spec import Shape
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.distributions import Distribution, Generator, typical
from gpuops.numerics.dtypes import ALL_DTYPES, BOOL, FLOATS, Array, DType
from gpuops.opdef.elementwise import Elementwise


def _comparison(name: str, symbol: str) -> Elementwise:
    is_equality = symbol in ("==", "!=")
    return Elementwise(
        name,
        f"x {symbol} y",
        doc=f"x {symbol} y.",
        inputs=["x", "y"],
        dtypes=ALL_DTYPES,
        output=BOOL,
        reference=getattr(np, name),
        tolerance=EXACT,
        domain=TIES if is_equality else [TIES, typical()],
        commutative=is_equality,
        gradient=BOOL_RESULT,
    )


def _draw_every_class(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return np.asarray(rng.normal(size=shape) * rng.choice([1, np.inf, np.nan, -np.nan], shape))


def _class(expression: str, reference: Callable[..., Array], doc: str, **rest: Any) -> Elementwise:
    return Elementwise(
        reference.__name__,
        expression,
        doc=doc,
        inputs=["x"],
        dtypes=FLOATS,
        output=BOOL,
        reference=reference,
        tolerance=EXACT,
        domain=Distribution("every_class", _draw_every_class),
        gradient=BOOL_RESULT,
        **rest,
    )


OPERATORS = (
    _comparison("equal", "=="),
    _comparison("not_equal", "!="),
    _comparison("less", "<"),
    _comparison("less_equal", "<="),
    _comparison("greater", ">"),
    _comparison("greater_equal", ">="),
    _class("isnan(x)", np.isnan, "Whether x is a NaN."),
    _class("isinf(x)", np.isinf, "Whether x is an infinity."),
    _class("isfinite(x)", np.isfinite, "Whether x is neither a NaN nor an infinity."),
    # Widening a 16-bit NaN may lose its sign.
    _class("x >> (bit_width<T> - 1)", np.signbit, "Whether the sign bit is set.", raw_bits=True),
)
