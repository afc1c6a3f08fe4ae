"""What an operator should give: its reference, computed in higher precision and rounded once."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from gpuops.core.spec import TensorSpec
from gpuops.emulator.targets import A100
from gpuops.errors import DTypeError, ShapeError
from gpuops.numerics.dtypes import Array, DType, compute_dtype, is_float
from gpuops.numerics.reference import Expectation, call_wide, round_once
from gpuops.opdef.operator import Operator

_capability = ContextVar("capability", default=A100.capability)


def judged_capability() -> int:
    """For a tolerance's `bound` and `exempt`: the card whose results they are asked about."""
    return _capability.get()


def expectations(
    operator: Operator,
    attrs: Mapping[str, Any],
    inputs: Sequence[Array],
    capability: int = A100.capability,
) -> list[Expectation]:
    """One for each output. The default card is the one whose tensor cores lose the most."""
    specs = operator.infer([TensorSpec(array.shape, array.dtype) for array in inputs], attrs)
    dtype = operator.dtype_for([array.dtype for array in inputs])
    tolerance, attrs = operator.tolerances[dtype], operator.attrs_for_reference(attrs, dtype)
    # Widening would change the bits of a signalling NaN.
    wide = None if tolerance.bitwise else _reference_type(operator, dtype)

    def by_output(function: Callable[..., Any], what: str, *first: DType) -> list[Array]:
        results = call_wide(partial(function, *first, **attrs), inputs, wide)
        if len(results) != len(specs):
            raise ShapeError(
                f"{operator.name}: the {what} gives {len(results)} outputs, "
                f"and the shape rule {len(specs)}"
            )
        return results

    def by_element(function: Callable[..., Any] | None, what: str) -> Sequence[Array | None]:
        if function is None:
            return [None] * len(specs)
        given = zip(by_output(function, what, dtype), specs, strict=True)
        return [np.broadcast_to(values, spec.shape or ()) for values, spec in given]

    results = by_output(operator.reference, "reference")
    values = [_rounded(operator, *pair) for pair in zip(results, specs, strict=True)]
    token = _capability.set(capability)
    try:
        bounds = by_element(tolerance.bound, "bound")
        exempt = by_element(tolerance.exempt, "exemption")
    finally:
        _capability.reset(token)
    rows = zip(values, bounds, exempt, results, strict=True)
    return [Expectation(y, tolerance, bound, is_open, exact) for y, bound, is_open, exact in rows]


def _reference_type(operator: Operator, dtype: DType) -> type[np.floating[Any]]:
    if operator.reference_in == "compute" and is_float(dtype):
        return np.float64 if compute_dtype(dtype) == np.float64 else np.float32
    is_extended = operator.reference_in == "extended" and dtype == np.float64
    return np.longdouble if is_extended else np.float64


def _rounded(operator: Operator, array: Array, spec: TensorSpec) -> Array:
    if array.shape != spec.shape:
        raise ShapeError(
            f"{operator.name}: the reference gives the shape {array.shape}, "
            f"and the shape rule {spec.shape}"
        )
    try:
        return round_once(array, spec.dtype)
    except DTypeError as error:
        raise DTypeError(f"{operator.name}: the reference's result does not fit: {error}") from None
