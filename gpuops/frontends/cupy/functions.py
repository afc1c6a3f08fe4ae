"""CuPy's array functions, which are NumPy's with CuPy's rules on host arrays."""

from collections.abc import Callable, Iterable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

from gpuops.frontends.cupy.arrays import call, call_function, call_ufunc
from gpuops.frontends.cupy.rules import NOT_IN_CUPY


class Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc, self.nin, self.nout = ufunc, ufunc.nin, ufunc.nout
        self.name = self.__name__ = f"cupy_{ufunc.__name__}"

    def __call__(self, *given: Any, **keywords: Any) -> Any:
        return call_ufunc(self._ufunc, "__call__", given, keywords)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in ("accumulate", "at", "outer", "reduce", "reduceat"):
            raise AttributeError(f"a ufunc has no {method}")
        return lambda *given, **keywords: call_ufunc(self._ufunc, method, given, keywords)


class IndexTrick:
    """Such as `mgrid` and `r_`."""

    def __init__(self, trick: Any) -> None:
        self._trick = trick

    def __getitem__(self, key: Any) -> Any:
        return call(self._trick.__getitem__, (key,), {})


def counterparts(module: ModuleType, names: Iterable[str] | None = None) -> dict[str, Any]:
    """CuPy's names for those of a module of NumPy's."""
    public = (name for name in {*(names or module.__all__)} - NOT_IN_CUPY if name[0] != "_")
    found = {name: vars(module).get(name) for name in public}  # NumPy's submodules load lazily
    return {
        name: _counterpart(name, value)
        for name, value in found.items()
        if name == "newaxis" or not (value is None or isinstance(value, ModuleType))
    }


def _counterpart(name: str, value: Any) -> Any:
    if isinstance(value, np.ufunc):
        return Ufunc(value)
    if name in ("mgrid", "ogrid", "r_", "c_"):
        return IndexTrick(value)
    if isinstance(value, type) or not callable(value):
        return value
    return wraps(value)(lambda *given, **keywords: call_function(value, given, keywords))
