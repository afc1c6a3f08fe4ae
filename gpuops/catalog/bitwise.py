"""Bitwise and logical operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuops.core.spec import Shape
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.distributions import Distribution, Generator, uniform
from gpuops.numerics.dtypes import BOOL, INTEGERS, Array, DType
from gpuops.opdef.elementwise import Elementwise


def _as_numpy(
    name: str, expression: str, dtypes: Sequence[DType], doc: str = "", **rest: Any
) -> Elementwise:
    reference = getattr(np, name)
    return Elementwise(
        name,
        expression,
        doc=doc or f"{expression}.",
        inputs=["x", "y"][: reference.nin],
        dtypes=dtypes,
        reference=reference,
        tolerance=EXACT,
        **rest,
    )


def _draw_counts(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return uniform(0, 8 * dtype.itemsize - 1).draw(rng, shape, dtype)


_SHIFT: dict[str, Any] = {
    "domain": [{"y": Distribution("counts", _draw_counts)}, {"y": uniform(-300, 300)}],
    "kinks": [8, 16, 32, 64, 2**32],
}
# As an unsigned number, a negative count is too large as well.
_IN_RANGE = "wrapping(y) < bit_width<T>"

OPERATORS = (
    _as_numpy("bitwise_and", "x & y", INTEGERS, commutative=True),
    _as_numpy("bitwise_or", "x | y", INTEGERS, commutative=True),
    _as_numpy("bitwise_xor", "x ^ y", INTEGERS, commutative=True),
    _as_numpy("bitwise_invert", "~x", INTEGERS),
    _as_numpy(
        "bitwise_left_shift",
        f"{_IN_RANGE} ? wrapping(x) << y : 0",
        INTEGERS,
        "x << y. A count that is negative, or the width or more, gives 0.",
        **_SHIFT,
    ),
    _as_numpy(
        "bitwise_right_shift",
        f"{_IN_RANGE} ? x >> y : is_signed<T> ? x >> (bit_width<T> - 1) : 0",
        INTEGERS,
        "x >> y. A count that is negative, or the width or more, gives 0, or -1 if x is negative.",
        **_SHIFT,
    ),
    _as_numpy("logical_and", "x && y", [BOOL], "x and y.", commutative=True),
    _as_numpy("logical_or", "x || y", [BOOL], "x or y.", commutative=True),
    _as_numpy("logical_xor", "x != y", [BOOL], "x or y, but not both.", commutative=True),
    _as_numpy("logical_not", "!x", [BOOL], "not x."),
)
