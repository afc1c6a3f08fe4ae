"""The greatest and the least, and where they are."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.catalog.common import NUMBERS, whole_numbers
from gpuops.catalog.reductions.data import SPARSE_SPECIALS, spikes
from gpuops.catalog.reductions.declaring import Backward, float_reducer, reduction
from gpuops.engines.reduction import Reducer
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.dtypes import Array, DType, is_float, unsigned_dtype
from gpuops.opdef.gradient import NoGradient
from gpuops.opdef.templated import Templated

_HEADER = Path(__file__).with_suffix(".cuh")
_POSITION = np.dtype(np.int64)
_DOMAINS = [spikes(), whole_numbers(1, 3), SPARSE_SPECIALS]  # the second is all ties


def _extreme(sign: int, dtype: DType, length: int) -> Reducer:
    if is_float(dtype):
        return float_reducer("Extreme", _HEADER.name, dtype, words=1, constants=[sign])
    element, width = unsigned_dtype(dtype), 8 * dtype.itemsize
    key = np.promote_types(element, np.uint32)
    flip = ((dtype.kind == "i") << width - 1) ^ ((1 << width) - 1 if sign < 0 else 0)
    return Reducer("Extreme", _HEADER, element, key, element, key.itemsize, (key.type(flip),))


def _arg_extreme(sign: int, dtype: DType, length: int) -> Reducer:
    keyed = _extreme(sign, dtype, length)
    return keyed._replace(struct="ArgExtreme", out=_POSITION, state_bytes=16, is_ordered=True)


def _ties(sign: int, dtype: DType, length: int) -> Reducer:
    return float_reducer("Ties", _HEADER.name, dtype, words=2, constants=[sign])


def _ordering_zeros(choose: Callable[..., Any], sign: int, rows: Array) -> Array:
    """NumPy's choice, but with -0 below +0, which it leaves open."""
    found = choose(rows, axis=-1)
    if not (is_float(rows.dtype) and (found == 0).any()):
        return np.asarray(found)
    has_the_better = ((rows == 0) & (np.signbit(rows) == (sign < 0))).any(axis=-1)
    return np.where(found == 0, np.where(has_the_better, 0.0, -0.0) * sign, found)


def _value(name: str, choose: Callable[..., Any], sign: int) -> Templated:
    return reduction(
        name,
        partial(_extreme, sign),
        doc="NaN if any is, and -0 is below +0. Ties share the gradient evenly. "
        "An empty axis is an error.",
        dtypes=NUMBERS,
        has_identity=False,
        reference=partial(_ordering_zeros, choose, sign),
        domain=_DOMAINS,
        tolerance=EXACT,
        gradient=Backward(
            "x * flip == key ? dout / count : 0",
            partial(_ties, sign),
            fields=("key", "count"),
            constants=lambda length: {"flip": sign},
        ),
    )


def _position(name: str, choose: Callable[..., Any], sign: int) -> Templated:
    return reduction(
        name,
        partial(_arg_extreme, sign),
        doc="int64: the first of equals, and the first NaN. With no axis it counts as in a flat "
        "C array. An empty axis is an error.",
        dtypes=NUMBERS,
        result=lambda dtype: _POSITION,
        has_identity=False,
        takes_many_axes=False,
        reference=partial(choose, axis=-1),
        domain=_DOMAINS,
        tolerance=EXACT,
        gradient=NoGradient("the result is a position"),
    )


OPERATORS = (
    _value("max", np.max, 1),
    _value("min", np.min, -1),
    _position("argmax", np.argmax, 1),
    _position("argmin", np.argmin, -1),
)
