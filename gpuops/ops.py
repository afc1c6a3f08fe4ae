"""Every registered operator as a function: `ops.divide(x, y, out=z)`.

Tensors are positional and attributes are keywords. CuPy arrays and Tensors are used where they
are, with no copy. NumPy arrays pass through `device=`, or the default device.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from gpuops import catalog as _catalog
from gpuops.core.signature import signature_of as _signature_of
from gpuops.errors import UnknownOperatorError as _UnknownOperatorError

# Every name here is private, so that none hides an operator.


def __getattr__(name: str) -> _Callable[..., _Any]:
    try:
        operator = _catalog.REGISTRY.find(name)
    except _UnknownOperatorError as error:
        raise AttributeError(str(error)) from None

    def function(*inputs: _Any, out: _Any = None, device: _Any = None, **attrs: object) -> _Any:
        return _catalog.create(name, **attrs)(*inputs, out=out, device=device)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = operator.doc
    vars(function)["__signature__"] = _signature_of(operator)
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return _catalog.operators()
