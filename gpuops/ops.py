"""Every registered operator as a function: `ops.divide(x, y, out=z)`.

Tensors are positional and attributes are keywords. CuPy arrays and Tensors are used where they
are, with no copy. NumPy arrays pass through `device=`, or the default device.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from gpuops import catalog as _catalog
from gpuops.errors import InvalidAttributeError as _InvalidAttributeError
from gpuops.errors import UnknownOperatorError as _UnknownOperatorError
from gpuops.errors import UsageError as _UsageError
from gpuops.opdef.op import Op as _Op
from gpuops.opdef.operator import signature_of as _signature_of

# Every name here is private, so that none hides an operator.
_MAX_ATTRIBUTE_SETS = 64


def __getattr__(name: str) -> _Callable[..., _Any]:
    try:
        operator = _catalog.REGISTRY.find(name)
    except _UnknownOperatorError as error:
        raise AttributeError(str(error)) from None

    created: dict[str, _Callable[..., _Any]] = {}  # each has its own launch cache

    def function(*inputs: _Any, out: _Any = None, device: _Any = None, **attrs: object) -> _Any:
        # As text, since 1, 1.0 and True are equal, and so are the two zeros.
        key = repr(attrs) if attrs else ""
        try:
            if (op := created.get(key)) is None:
                if len(created) >= _MAX_ATTRIBUTE_SETS:
                    created.clear()
                op = _Op(operator, attrs)
                if "array(" not in key:  # NumPy rounds an array's floats, and abridges a long one
                    created[key] = op
            return op(*inputs, out=out, device=device)
        except (_InvalidAttributeError, _UsageError) as error:
            if len(inputs) <= len(operator.inputs) and attrs.keys().isdisjoint(
                operator.input_names
            ):
                raise
            rule = "Inputs go by position, and attributes by keyword"
            raise type(error)(f"{error}\n{rule}: {name}{_signature_of(operator)}") from None

    function.__name__ = function.__qualname__ = name
    function.__doc__ = operator.doc
    vars(function)["__signature__"] = _signature_of(operator)
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return _catalog.operators()


def _forget(name: str) -> None:
    """The function of a built-in operator, once a user's has taken its name."""
    if not name.startswith("_"):
        globals().pop(name, None)


_catalog.REGISTRY.on_register.append(_forget)
