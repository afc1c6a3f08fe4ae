"""The operators as a user of CuPy would write them. `xp` is CuPy, or anything like it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpuops.opdef.elementwise import Elementwise
from gpuops.validation.case import Case


def _select(xp: Any, cond: Any, x: Any, y: Any) -> Any:
    return xp.where(cond.reshape(cond.shape + (1,) * (x.ndim - cond.ndim)), x, y)


def _softmax(xp: Any, x: Any, *, axis: int) -> Any:
    powers = xp.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


def _layer_norm(xp: Any, x: Any, weight: Any, bias: Any, *, eps: float) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + eps) * weight + bias


def _cos_sim(xp: Any, x: Any, y: Any, *, eps: float, **_: Any) -> Any:
    x_norm, y_norm = (xp.maximum(xp.sqrt((v * v).sum(axis=-1)), eps) for v in (x, y))
    return (x * y).sum(axis=-1) / (x_norm * y_norm)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "select": _select,
    "where": lambda xp, *inputs: xp.where(*inputs),
    "sum": lambda xp, x, **attrs: xp.sum(x, **attrs),
    "max": lambda xp, x, **attrs: xp.max(x, **attrs),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "cos_sim": _cos_sim,
    "matmul": lambda xp, a, b, **_: xp.matmul(a, b),
}


def array_function(xp: Any, case: Case) -> Callable[..., Any] | None:
    """A function of the inputs. It heeds only the attributes that the benchmark's cases set."""
    operator = case.operator
    if operator.name in _FUNCTIONS:
        return partial(_FUNCTIONS[operator.name], xp, **case.op.attrs)
    found = getattr(xp, operator.name, None)
    is_alike = isinstance(found, xp.ufunc) and found.nin == len(operator.inputs)
    return found if is_alike and isinstance(operator, Elementwise) and not operator.attrs else None
