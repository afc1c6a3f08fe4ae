"""The fifteen dtypes, and exact conversions between them."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuops.errors import DTypeError, UsageError, brief, suggestion

Shape = tuple[int, ...]
DType = np.dtype[Any]
Array = NDArray[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
E4M3: DType = np.dtype(ml_dtypes.float8_e4m3fn)  # it has no infinity, and overflows to NaN
E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
BOOL: DType = np.dtype(np.bool_)
FLOATS: tuple[DType, ...] = (np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8"))
INTEGERS: tuple[DType, ...] = tuple(np.dtype(f"{k}{size}") for k in "iu" for size in (1, 2, 4, 8))
ALL_DTYPES = (*FLOATS, *INTEGERS, BOOL)  # that operators compute on
FLOAT8S = (E4M3, E5M2)
TENSOR_DTYPES = (*ALL_DTYPES, *FLOAT8S)
CHUNK = 1 << 16  # elements

# Once glibc has freed one large block it keeps smaller ones mapped. Until then every chunk's
# temporaries would fault their pages in again, which takes longer than the work on them.
np.empty(24 << 20, np.uint8)

NAMES = {dtype: dtype.name for dtype in TENSOR_DTYPES}  # NumPy works one out anew each time
_KNOWN = {dtype: dtype for dtype in TENSOR_DTYPES}
ML_TYPES = tuple(dtype.type for dtype in (BFLOAT16, *FLOAT8S))  # not NumPy's own
_BELOW_ANY_TIE = 0xFFF  # the bits of a float32 that are clear halfway between two narrow floats
_UNSIGNED = {dtype.itemsize: dtype for dtype in INTEGERS if dtype.kind == "u"}
# Signalling NaNs, which no arithmetic produces.
_FLOAT_POISON = dict(zip(FLOATS, (0x7DA5, 0x7FA5, 0x7FA5A5A5, 0x7FF5A5A5A5A5A5A5), strict=True))
_FLOAT_POISON |= {E5M2: 0x7D, E4M3: 0xFF}  # e4m3 has no such NaN, but CUDA's own is 0x7F


def as_dtype(value: object) -> DType:
    try:
        if value is not None:  # which NumPy reads as float64
            return _KNOWN[np.dtype(value)]  # type: ignore[call-overload]
    except (KeyError, TypeError, ValueError, SyntaxError, DeprecationWarning):
        pass
    name = str(value) if isinstance(value, np.dtype) else value
    raise DTypeError(f"unsupported dtype {name!r}; {suggestion(name, map(str, TENSOR_DTYPES))}")


def group_names(dtypes: Iterable[DType | str]) -> str:
    """Their names, with a word for all floats, for all integers, or for all of them."""
    rest = list(map(str, dtypes))
    for word, group in (("any", ALL_DTYPES), ("floats", FLOATS), ("integers", INTEGERS)):
        if (names := set(map(str, group))) <= set(rest):
            first = min(map(rest.index, names))
            rest = [word if i == first else name for i, name in enumerate(rest)]
            rest = [name for name in rest if name not in names]
    return ", ".join(rest)


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype.type in ML_TYPES


def is_float8(dtype: DType) -> bool:
    return dtype.itemsize == 1 and is_float(dtype)


@cache
def float_info(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def compute_dtype(dtype: DType) -> DType:
    """What kernels compute in: float32 for the narrower floats."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize <= 2 else dtype


def unsigned_dtype(dtype: DType) -> DType:
    return _UNSIGNED[dtype.itemsize]


def bits(values: Array) -> Array:
    return values.view(_UNSIGNED[values.itemsize])


def poison_bits(dtype: DType) -> int:
    """The pattern that marks an output element as not yet written."""
    return _FLOAT_POISON.get(dtype) or int.from_bytes(b"\xa5" * dtype.itemsize)


def chunks(values: Array) -> Iterator[Array]:
    """Flat views of a contiguous array, small enough that their temporaries stay in the cache."""
    flat = values.reshape(-1)
    return (flat[start : start + CHUNK] for start in range(0, flat.size, CHUNK))


def as_scalar(array: Array) -> np.generic:
    """The one element of an array, of its exact type."""
    scalar: np.generic = array.reshape(1)[0]
    return scalar


def widen(values: Array, to: type[np.floating[Any]] = np.float64) -> Array:
    """A copy, with floats in the wider type and anything else as it is."""
    if not is_float(values.dtype):
        return values.copy()
    if values.dtype.type is to:
        return values.astype(to)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return values.astype(compute_dtype(values.dtype), copy=False).astype(to)


def as_array(values: ArrayLike) -> Array:
    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:  # ragged lists, or an array on a GPU
        raise UsageError(f"{brief(values)} cannot be read as an array: {error}") from None


def convert(values: ArrayLike, dtype: DType) -> Array:
    """Rounds once to a float dtype. Any other dtype must hold the values exactly."""
    array = as_array(values)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        raise DTypeError(f"values of type {array.dtype} cannot be converted to {dtype}")
    if is_float(dtype):
        return _round(array, dtype)
    lowest, highest = integer_range(dtype)
    if array.dtype == BOOL:
        array = array.astype(np.uint8)
    elif is_float(array.dtype):  # compared in a type that holds both ends exactly
        is_wide = dtype.itemsize == 8 or array.itemsize > 8
        array = widen(array, np.longdouble if is_wide else np.float64)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
        exact = (converted == array) & (array >= lowest) & (array <= highest)
    if not exact.all():
        raise DTypeError(f"{dtype} cannot hold the value {array[~exact][0]}")
    return converted


def saturate(values: Array, dtype: DType) -> Array:
    """Rounds as `convert` does, but gives the largest float for anything larger."""
    top = float(float_info(dtype).max)
    return convert(np.clip(widen(np.asarray(values)).astype(np.float64), -top, top), dtype)


def _round(values: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        if dtype.itemsize > 2:
            return values.astype(dtype)
        single = values.astype(np.float32, order="C")
        # Narrower casts may pass through float32 and round twice, which goes wrong only where
        # the first lands on a tie. Rounding those to odd makes it harmless.
        patterns = bits(single).reshape(-1)
        if (near := np.flatnonzero((patterns & _BELOW_ANY_TIE) == 0)).size:
            exact, rounded = values.reshape(-1)[near], single.reshape(-1)[near]
            if exact.dtype.kind in "iu" and exact.itemsize == 8:
                exact = exact.astype(np.longdouble)  # NumPy would compare them as float64
            inexact = (rounded != exact) & ~np.isnan(rounded)
            overshot = inexact & (np.abs(rounded) > np.abs(exact))
            patterns[near] = (bits(rounded) - overshot) | inexact
        return single.astype(dtype)
