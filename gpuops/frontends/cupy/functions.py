"""CuPy's array functions, which are NumPy's with CuPy's rules on host arrays."""

from collections.abc import Callable, Iterable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

from gpuops.frontends.cupy.arrays import call, call_ufunc, on_host, require_on_device, upload

# Code that calls one of these would pass here, and fail on a GPU.
_NOT_IN_CUPY = """False_ ScalarType True_ asmatrix block bmat busday_count busday_offset
busdaycalendar bytes_ character clongdouble complex256 datetime64 datetime_as_string datetime_data
einsum_path errstate flexible float128 frompyfunc fromregex geomspace get_include getbufsize geterr
geterrcall histogram_bin_edges info insert is_busday isnat little_endian longdouble matrix matvec
memmap nanpercentile nanquantile ndenumerate nditer nested_iters object_ polyder polydiv polyint
recarray record sctypeDict setbufsize seterr seterrcall show_runtime spacing str_ test timedelta64
typecodes unstack vecdot vecmat void"""
# Any other function refuses a host array as its first argument.
_TAKE_HOST_ARRAYS = """allclose append array_repr array_str asarray_chkfinite broadcast_shapes
can_cast common_type diag diagflat diff frombuffer fromiter gradient isclose iscomplex iscomplexobj
isfortran isreal isrealobj isscalar iterable ix_ min_scalar_type ndim require resize result_type
shape size tril triu unwrap vander"""
_TAKE_NONE = """array_equal copyto cross dot einsum inner kron outer searchsorted solve tensordot
vdot where"""
_GIVE_SCALARS = "allclose array_equal array_equiv count_nonzero"  # Python's, in NumPy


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
    absent = set(_NOT_IN_CUPY.split())
    public = (name for name in names or module.__all__ if name[0] != "_" and name not in absent)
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
    checked = None if name in _TAKE_NONE.split() else int(name not in _TAKE_HOST_ARRAYS.split())
    gives_a_scalar = name in _GIVE_SCALARS.split()

    @wraps(value)
    def function(*given: Any, **keywords: Any) -> Any:
        require_on_device(name, *given[:checked])
        result = call(value, given, keywords)
        return upload(np.asarray(on_host(result))) if gives_a_scalar else result

    return function


def assertion(name: str) -> Callable[..., None]:
    """One of `cupy.testing`'s, which take arrays of either kind."""

    def check(*given: Any, **keywords: Any) -> None:
        __tracebackhide__ = True
        named = {key: on_host(value) for key, value in keywords.items()}
        getattr(np.testing, name)(*on_host(given), **named)

    return check
