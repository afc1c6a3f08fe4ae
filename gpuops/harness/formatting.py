"""How values appear in failure messages."""

import numpy as np

from gpuops.core.spec import Shape
from gpuops.numerics.dtypes import Array, bits, is_float, widen

_SHOWN_ELEMENTS = 6


def show_index(index: Shape) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""


def show_value(value: Array | np.generic) -> str:
    """One element exactly, with the bits of a float; or what stands out in an array."""
    array = np.asarray(value)
    if is_float(array.dtype) and not array.ndim:
        return f"{show_digits(array)} ({int(bits(array)):#0{2 + 2 * array.itemsize}x})"
    return show_digits(array)


def show_digits(value: Array) -> str:
    if value.size > _SHOWN_ELEMENTS and (outline := _outline(value)):
        return outline
    if value.ndim:
        shown = [show_digits(np.asarray(element)) for element in value.flat[:_SHOWN_ELEMENTS]]
        rest = [f"... {value.size:,} in all"] if value.size > _SHOWN_ELEMENTS else []
        return f"[{', '.join(shown + rest)}]"
    if is_float(value.dtype):
        return str(value[()]) if value.itemsize > 2 else f"{float(widen(value)):.5g}"
    if value.dtype.kind == "b" and bits(value) > 1:
        return f"the byte {int(bits(value)):#x}, which is no bool"
    return str(value[()])


def _outline(values: Array) -> str | None:
    """Its commonest value and the runs that differ, if that tells more than its start would."""
    flat = np.ascontiguousarray(values).reshape(-1)
    patterns = bits(flat)
    _, firsts, counts = np.unique(patterns, return_index=True, return_counts=True)
    common = firsts[counts.argmax()]
    starts = np.flatnonzero(np.concatenate([[True], patterns[1:] != patterns[:-1]]))
    runs = np.column_stack([starts, [*starts[1:] - 1, flat.size - 1]])
    runs = runs[patterns[starts] != patterns[common]]
    if (len(runs) > _SHOWN_ELEMENTS and 2 * counts.max() < flat.size) or counts.max() < 3:
        return None

    def place(position: int) -> str:
        return show_index(tuple(map(int, np.unravel_index(position, values.shape))))

    others = [
        f"{' to '.join(map(place, sorted({first, last})))} = {show_digits(flat[first, ...])}"
        for first, last in runs[:_SHOWN_ELEMENTS]
    ]
    if more := sum(last + 1 - first for first, last in runs[_SHOWN_ELEMENTS:]):
        others.append(f"and {more:,} more")
    return f"all {show_digits(flat[common, ...])}" + f", but {', '.join(others)}" * bool(others)


def show_error(amount: float, unit: str) -> str:
    digits = (
        f"{amount:,.0f}"
        if amount >= 1 and float(amount).is_integer() and amount < 1e15
        else f"{amount:.3g}"
    )
    return f"{digits} {unit}".strip()
