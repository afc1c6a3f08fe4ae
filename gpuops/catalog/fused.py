"""Sums fused with an activation or a product."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuops.catalog.activation import sigmoid
from gpuops.catalog.common import NUMBERS, header, maximum
from gpuops.core.spec import Shape
from gpuops.numerics.derived_tolerances import CORRECTLY_ROUNDED, composed
from gpuops.numerics.distributions import Generator, Joint, normal, typical, uniform
from gpuops.numerics.dtypes import FLOATS, Array, DType, convert, is_float, widen
from gpuops.opdef.elementwise import Elementwise

_HEADER = header("fused.cuh")


def _fuse_add(
    name: str,
    expression: str,
    reference: Callable[[Array, Array], Array],
    dtypes: Sequence[DType] = FLOATS,
    **rest: Any,
) -> Elementwise:
    defaults: dict[str, Any] = {"reference_in": "extended"}
    return Elementwise(
        f"fuse_add_{name}",
        expression,
        preamble=_HEADER,
        doc=f"{name}(x + y).",
        inputs=["x", "y"],
        dtypes=dtypes,
        reference=reference,
        commutative=True,
        **defaults | rest,
    )


def _sigmoid_terms(x: Array, y: Array) -> Array:
    total = x + y
    return np.asarray(sigmoid(total) * (1 + np.abs(total) * sigmoid(-total)))


def _hardswish(x: Array, y: Array) -> Array:
    """The larger input meets the 3 first, or else a tiny one would be lost where they cancel."""
    gate = np.where(np.abs(x) > np.abs(y), x + 3 + y, y + 3 + x)
    gate = np.where(np.abs(x + y) < 1, x + y + 3, gate)  # unless the inputs cancel each other
    return np.asarray(np.maximum(x + y, -3) * (np.clip(gate, 0, 6) / 6))


def _hardswish_terms(x: Array, y: Array) -> Array:
    return np.asarray((x + y) * (x + y >= -3))


def _accurate_sum(first: tuple[Array, Array], second: tuple[Array, Array | int]) -> Array:
    """Of two products. A long double cannot hold a product of float64s, so its error is added."""
    products = np.multiply(*first), np.multiply(*second)
    total = products[0] + products[1]
    if total.dtype != np.longdouble:
        return np.asarray(total)
    lost = sum(map(_rounding_error, (first, second), products))
    return np.where(np.isfinite(total) & (lost != 0), total + lost, total)


def _rounding_error(factors: tuple[Array, Array | int], product: Array) -> Array:
    """Dekker's TwoProduct: factors split into halves of at most 32 bits, which multiply exactly."""
    a, b = (np.asarray(factor, np.longdouble) for factor in factors)
    a_scaled, b_scaled = a * (2**32 + 1), b * (2**32 + 1)
    a_high, b_high = a_scaled - (a_scaled - a), b_scaled - (b_scaled - b)
    a_low, b_low = a - a_high, b - b_high
    return np.asarray(a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low)


def _draw_cancelling(
    rng: Generator, shapes: Sequence[Shape], dtypes: Sequence[DType]
) -> list[Array]:
    """The last input makes the sum as near to zero as the dtype can."""
    a, b, c, *rest = values = [typical().sample(shape, dtypes[0], rng) for shape in shapes]
    if is_float(a.dtype) and len(set(shapes)) == 1:
        with np.errstate(all="ignore"):
            values[-1] = convert(-widen(a) * widen(b) / (widen(c) if rest else 1), a.dtype)
    return values


_WITH_CANCELLING = (typical(), Joint("cancelling", _draw_cancelling))

OPERATORS = (
    _fuse_add(
        "relu",
        "maximum<T>(wrapping(x) + wrapping(y), 0)",
        lambda x, y: maximum(x + y, 0),
        NUMBERS,
        reference_in="float64",
        tolerance=CORRECTLY_ROUNDED,
        gradient="x + y > 0 ? dout : 0",
    ),
    _fuse_add(
        "sigmoid",
        "sigmoid(x + y)",
        lambda x, y: sigmoid(x + y),
        tolerance=composed(
            exp=1, roundings=2, terms=_sigmoid_terms, cancels="digits of a large negative x + y"
        ),
        domain=[normal(0, 2), uniform(-60, 10), uniform(-400, 20)],
        gradient="dout * sigmoid_slope(x + y)",
    ),
    _fuse_add(
        "tanh",
        "tanh(x + y)",
        lambda x, y: np.tanh(x + y),
        tolerance=composed(tanh=1, roundings=1),
        gradient="dout / cosh(x + y) / cosh(x + y)",
    ),
    _fuse_add(
        "hardswish",
        "hardswish(x + y)",
        _hardswish,
        # The sum's rounding counts twice, since the slope reaches 1.5.
        tolerance=composed(roundings=5, terms=_hardswish_terms, cancels="where x + y is near -3"),
        domain=uniform(-3, 3),
        kinks=[-3, -1.5, 3],
        gradient="hardswish_grad(x + y, dout)",
    ),
    Elementwise(
        "fuse_mul_add3",
        "multiply_add(x, y, z)",
        preamble=_HEADER,
        doc="x * y + z, as one fused multiply-add.",
        inputs=["x", "y", "z"],
        dtypes=NUMBERS,
        reference=lambda x, y, z: _accurate_sum((x, y), (z, 1)),
        reference_in="extended",
        tolerance=composed(roundings=1),
        domain=_WITH_CANCELLING,
        gradient={"x": "dout * y", "y": "dout * x", "z": "dout"},
    ),
    Elementwise(
        "fuse_mul_add4",
        "sum_of_products(a, b, c, d)",
        preamble=_HEADER,
        doc="a * b + c * d, accurate even where the products cancel.",
        inputs=["a", "b", "c", "d"],
        dtypes=NUMBERS,
        reference=lambda a, b, c, d: _accurate_sum((a, b), (c, d)),
        reference_in="extended",
        tolerance=composed(roundings=2),
        domain=_WITH_CANCELLING,
        gradient={"a": "dout * b", "b": "dout * a", "c": "dout * d", "d": "dout * c"},
    ),
)
