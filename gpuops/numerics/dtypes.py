"""The thirteen dtypes, and exact conversions between them."""

from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuops.errors import DTypeError, suggestion

DType = np.dtype[Any]
Array = NDArray[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
BOOL: DType = np.dtype(np.bool_)
FLOATS: tuple[DType, ...] = (np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8"))
INTEGERS: tuple[DType, ...] = tuple(np.dtype(f"{k}{size}") for k in "iu" for size in (1, 2, 4, 8))
ALL_DTYPES = (*FLOATS, *INTEGERS, BOOL)

_KNOWN = {each: each for each in ALL_DTYPES}
# Signalling NaNs, which no arithmetic produces.
_FLOAT_POISON = dict(zip(FLOATS, (0x7DA5, 0x7FA5, 0x7FA5A5A5, 0x7FF5A5A5A5A5A5A5), strict=True))


def as_dtype(value: object) -> DType:
    try:
        if value is not None:  # which NumPy reads as float64
            return _KNOWN[np.dtype(value)]  # type: ignore[call-overload]
    except (KeyError, TypeError, ValueError, SyntaxError):
        pass
    name = str(value) if isinstance(value, np.dtype) else value
    raise DTypeError(f"unsupported dtype {name!r}; {suggestion(name, map(str, ALL_DTYPES))}")


def group_names(dtypes: Iterable[DType | str]) -> str:
    """Their names, with a word for all floats, for all integers, or for all of them."""
    rest = list(map(str, dtypes))
    for word, group in (("any", ALL_DTYPES), ("floats", FLOATS), ("integers", INTEGERS)):
        if (names := set(map(str, group))) <= set(rest):
            first = min(map(rest.index, names))
            rest = [word if i == first else each for i, each in enumerate(rest)]
            rest = [each for each in rest if each not in names]
    return ", ".join(rest)


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def compute_dtype(dtype: DType) -> DType:
    """What kernels compute in: float32 for the 16-bit floats."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize == 2 else dtype


def unsigned_dtype(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def bits(values: Array) -> Array:
    return values.view(unsigned_dtype(values.dtype))


def poison_bits(dtype: DType) -> int:
    """The pattern that marks an output element as not yet written."""
    return _FLOAT_POISON.get(dtype) or int.from_bytes(b"\xa5" * dtype.itemsize)


def as_scalar(array: Array) -> np.generic:
    """The one element of an array, of its exact type."""
    scalar: np.generic = array.reshape(1)[0]
    return scalar


def widen(values: Array, to: type[np.floating[Any]] = np.float64) -> Array:
    """A copy, with floats in the wider type and anything else as it is."""
    if not is_float(values.dtype):
        return values.copy()
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return values.astype(compute_dtype(values.dtype), copy=False).astype(to)


def convert(values: ArrayLike, dtype: DType) -> Array:
    """Rounds once to a float dtype. Any other dtype must hold the values exactly."""
    array = np.asarray(values)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        raise DTypeError(f"values of type {array.dtype} cannot be converted to {dtype}")
    if is_float(dtype):
        return _round(array, dtype)
    array = array.astype(np.uint8) if array.dtype == BOOL else widen(array, np.longdouble)
    lowest, highest = integer_range(dtype)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
        exact = (converted == array) & (array >= lowest) & (array <= highest)
    if not exact.all():
        raise DTypeError(f"{dtype} cannot hold the value {array[~exact][0]}")
    return converted


def _round(values: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        if dtype.itemsize > 2:
            return values.astype(dtype)
        # Casts to 16 bits may pass through float32 and round twice. Rounding to odd on the way
        # makes that harmless.
        single = values.astype(np.float32)
        if values.dtype.kind in "iu" and values.itemsize == 8:
            values = values.astype(np.longdouble)  # NumPy would compare them as float64
        inexact = (single != values) & ~np.isnan(single)
        overshot = inexact & (np.abs(single) > np.abs(values))
        odd = np.asarray((bits(single) - overshot) | inexact, np.uint32)
        return odd.view(np.float32).astype(dtype)
