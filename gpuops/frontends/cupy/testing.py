"""`cupy.testing`."""

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any

import numpy as np

from gpuops.frontends.cupy.arrays import on_host, upload

_ASSERTIONS = """assert_allclose assert_array_almost_equal assert_array_almost_equal_nulp
assert_array_equal assert_array_less assert_array_max_ulp"""
_SIGNED, _UNSIGNED = "bhilq", "BHILQ"  # NumPy's codes


def testing_names() -> dict[str, Any]:
    return {
        **{name: _assertion(name) for name in _ASSERTIONS.split()},
        "for_all_dtypes": partial(_for_kinds, f"dfe{_SIGNED}{_UNSIGNED}?FD"),
        "for_complex_dtypes": partial(_for_kinds, "FD"),
        "for_dtypes": _for_dtypes,
        "for_float_dtypes": partial(_for_kinds, "dfe"),
        "for_int_dtypes": partial(_for_kinds, f"{_SIGNED}{_UNSIGNED}?"),
        "for_signed_dtypes": partial(_for_kinds, _SIGNED),
        "for_unsigned_dtypes": partial(_for_kinds, _UNSIGNED),
        "numpy_cupy_allclose": _numpy_cupy_allclose,
        "numpy_cupy_array_equal": partial(_on_both, np.testing.assert_array_equal),
        "shaped_arange": partial(_shaped, lambda size: np.arange(1, size + 1)),
        "shaped_random": _shaped_random,
        "shaped_reverse_arange": partial(_shaped, lambda size: np.arange(size, 0, -1)),
    }


def _assertion(name: str) -> Callable[..., None]:
    """It takes arrays of either kind."""

    def check(*given: Any, **keywords: Any) -> None:
        __tracebackhide__ = True
        named = {key: on_host(value) for key, value in keywords.items()}
        getattr(np.testing, name)(*on_host(given), **named)

    return check


def _for_kinds(
    codes: str,
    name: str = "dtype",
    no_float16: bool = False,
    no_bool: bool = False,
    no_complex: bool = False,
) -> Callable[..., Any]:
    left_out = "e" * no_float16 + "?" * no_bool + "FD" * no_complex
    return _for_dtypes([code for code in codes if code not in left_out], name)


def _for_dtypes(dtypes: Iterable[Any], name: str = "dtype") -> Callable[..., Any]:
    """The test runs for each in turn."""
    types = [np.dtype(dtype).type for dtype in dtypes]

    def decorate(test: Callable[..., object]) -> Callable[..., None]:
        @wraps(test)
        def run(*given: Any, **keywords: Any) -> None:
            for dtype in types:
                try:
                    test(*given, **keywords, **{name: dtype})
                except Exception as error:
                    error.add_note(f"{name} is {dtype.__name__}")
                    raise

        return _supplying(name, run)

    return decorate


def _numpy_cupy_allclose(rtol: float = 1e-7, atol: float = 0, **options: Any) -> Any:
    return _on_both(partial(np.testing.assert_allclose, rtol=rtol, atol=atol), **options)


def _on_both(compare: Callable[..., None], name: str = "xp", type_check: bool = True) -> Any:
    """The test gets each module in turn, and returns what must agree."""

    def decorate(test: Callable[..., object]) -> Callable[..., None]:
        @wraps(test)
        def run(*given: Any, **keywords: Any) -> None:
            results = (test(*given, **keywords, **{name: xp}) for xp in (sys.modules["cupy"], np))
            ours, numpys = (y if isinstance(y, list | tuple) else [y] for y in results)
            for actual, desired in zip(on_host(ours), numpys, strict=True):
                if actual is None:
                    raise TypeError(f"{test.__name__} returns nothing to compare")
                actual, desired = np.asarray(actual), np.asarray(desired)
                np.testing.assert_equal(actual.shape, desired.shape)
                if type_check:
                    np.testing.assert_equal(actual.dtype, desired.dtype)
                compare(actual, desired)

        return _supplying(name, run)

    return decorate


def _supplying(name: str, test: Callable[..., None]) -> Callable[..., None]:
    """Or else pytest would take that parameter for a fixture."""
    signature = inspect.signature(test)
    others = [parameter for own, parameter in signature.parameters.items() if own != name]
    vars(test)["__signature__"] = signature.replace(parameters=others)
    return test


def _shaped(
    make: Callable[[int], Any], shape: Any, xp: Any = None, dtype: Any = "f", order: Any = "C"
) -> Any:
    values = make(int(np.prod(shape))).reshape(shape)
    if np.dtype(dtype).kind in "bc":
        values = values % 2 == 0 if np.dtype(dtype).kind == "b" else values * (1 + 1j)
    values = values.astype(dtype, order=order)
    return values if xp is np else upload(values, keeps_order=True)


def _shaped_random(
    shape: Any, xp: Any = None, dtype: Any = "f", scale: float = 10, seed: int = 0, order: Any = "C"
) -> Any:
    def draw(size: int) -> Any:
        values = np.random.RandomState(seed).rand(size) * scale
        return values.astype(int) if np.dtype(dtype).kind == "b" else values

    return _shaped(draw, shape, xp, dtype, order)
