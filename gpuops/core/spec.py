"""A tensor's description without its data."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gpuops.errors import ShapeError, suggestion
from gpuops.numerics.arguments import require_text
from gpuops.numerics.dtypes import DType, as_dtype, convert
from gpuops.numerics.dtypes import Shape as Shape

UNKNOWN = -1
MAX_RANK = 8
MAX_ELEMENTS = 1 << 38

_ITERABLE = (tuple, Iterable)  # the first is the quicker test
_UNKNOWN_RANK = (-2,)
_FORMATS = ("ND", "NCHW", "NHWC", "NCHW4")


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ShapeError(f"rank {rank} is past the limit of {MAX_RANK}")


def _extents(given: Iterable[Any]) -> tuple[Any, ...]:
    if not isinstance(given, tuple) and isinstance(given, Sized):
        check_rank(len(given))  # before a huge range or array is spelt out
    return tuple(given)


def as_shape(value: Iterable[int] | int, lowest: int = 0) -> Shape:
    try:
        extents = _extents(value) if isinstance(value, _ITERABLE) else (value,)
        shape = tuple(map(operator.index, extents))
    except TypeError:
        raise ShapeError(f"a shape is a sequence of integers, and {value!r} is not") from None
    return _within_limits(shape, lowest)


@lru_cache(maxsize=1024)
def _within_limits(shape: Shape, lowest: int) -> Shape:
    check_rank(len(shape))
    if any(extent < lowest for extent in shape):
        raise ShapeError(f"the shape {shape} has an extent below {lowest}")
    if math.prod(max(extent, 1) for extent in shape) > MAX_ELEMENTS:
        raise ShapeError(f"the shape {shape} is past the limit of {MAX_ELEMENTS:,} elements")
    return shape


@dataclass(frozen=True, init=False)
class TensorSpec:
    """An extent of -1 is unknown, and so is the rank of a shape that is None.

    `value` is the data of a constant input, kept as nested tuples. `shape` is always logical:
    `format` changes only `storage_shape`.
    """

    shape: Shape | None
    dtype: DType
    format: str
    value: Any

    def __init__(
        self, shape: Iterable[int] | None, dtype: object, format: str = "ND", value: Any = None
    ) -> None:
        known_dtype = as_dtype(dtype)
        extents = _extents(shape) if isinstance(shape, _ITERABLE) else shape
        known = None if extents is None or extents == _UNKNOWN_RANK else as_shape(extents, UNKNOWN)
        if not isinstance(format, str) or format not in _FORMATS:
            raise ShapeError(f"unknown format {format!r}; {suggestion(format, _FORMATS)}")
        if format != "ND" and known is not None and len(known) != 4:
            raise ShapeError(f"the format {format} needs rank 4, and the shape is {known}")
        if value is not None:
            data = convert(value, known_dtype)
            if not could_be(known, data.shape):
                raise ShapeError(f"the value has the shape {data.shape}, not {known}")
            known, value = data.shape, frozen(data.tolist())
        vars(self).update(shape=known, dtype=known_dtype, format=format, value=value)

    @classmethod
    def parse(cls, text: str) -> TensorSpec:
        """Reads `float32:-1,64`. `float32:` has rank 0, and `float32:?` an unknown rank.

        A format may follow, as in `int8:1,3,8,8:NHWC`.
        """
        require_text(text=text)
        dtype, colon, rest = text.partition(":")
        extents, has_format, format = rest.partition(":")
        format = format if has_format else "ND"
        if colon and extents == "?":
            return cls(None, dtype, format)
        try:
            shape = [int(extent) for extent in extents.split(",")] if extents or not colon else []
        except ValueError:
            raise ShapeError(f"{text!r} is not of the form float32:-1,64") from None
        return cls(shape, dtype, format)

    def __repr__(self) -> str:
        format = "" if self.format == "ND" else f", format={self.format!r}"
        value = "" if self.value is None else f", value={self.value!r}"
        return f"TensorSpec({self.shape}, {self.dtype.name!r}{format}{value})"

    def as_stored(self) -> TensorSpec:
        """The plain array that holds it."""
        return self if self.format == "ND" else TensorSpec(self.storage_shape, self.dtype)

    @property
    def storage_shape(self) -> Shape | None:
        if self.shape is None or self.format in ("ND", "NCHW"):
            return self.shape
        n, c, h, w = self.shape
        if self.format == "NHWC":
            return n, h, w, c
        return n, UNKNOWN if c == UNKNOWN else -(-c // 4), h, w, 4


def spec_text(spec: TensorSpec) -> str:
    """What `TensorSpec.parse` reads."""
    extents = "?" if spec.shape is None else ",".join(map(str, spec.shape))
    return f"{spec.dtype}:{extents}" + ("" if spec.format == "ND" else f":{spec.format}")


def could_be(a: Shape | None, b: Shape | None) -> bool:
    """Whether the two may be the same shape once all is known."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(x == y or UNKNOWN in (x, y) for x, y in zip(a, b, strict=True))


def frozen(value: Any) -> Any:
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value
