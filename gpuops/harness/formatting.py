"""How values appear in failure messages."""

import numpy as np

from gpuops.core.spec import Shape
from gpuops.numerics.dtypes import Array, bits, is_float, widen

_SHOWN_ELEMENTS = 6


def show_index(index: Shape) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""


def show_value(value: Array | np.generic) -> str:
    """One element exactly, with the bits of a float; or the start of an array."""
    array = np.asarray(value)
    if is_float(array.dtype) and not array.ndim:
        return f"{show_digits(array)} ({int(bits(array)):#0{2 + 2 * array.itemsize}x})"
    return show_digits(array)


def show_digits(value: Array) -> str:
    if value.ndim:
        shown = [show_digits(np.asarray(element)) for element in value.flat[:_SHOWN_ELEMENTS]]
        rest = [f"... {value.size:,} in all"] if value.size > _SHOWN_ELEMENTS else []
        return f"[{', '.join(shown + rest)}]"
    if is_float(value.dtype):
        return str(value[()]) if value.itemsize > 2 else f"{float(widen(value)):.5g}"
    if value.dtype.kind == "b" and bits(value) > 1:
        return f"the byte {int(bits(value)):#x}, which is no bool"
    return str(value[()])


def show_error(amount: float, unit: str) -> str:
    digits = (
        f"{amount:,.0f}"
        if amount >= 1 and float(amount).is_integer() and amount < 1e15
        else f"{amount:.3g}"
    )
    return f"{digits} {unit}".strip()
