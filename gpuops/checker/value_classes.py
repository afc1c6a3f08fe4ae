"""The classes of input that a check can waive, and can name as a bug's cause."""

from collections.abc import Callable

import numpy as np

from gpuops.numerics.dtypes import Array, DType, float_info, integer_range, is_float, widen


def extreme_size(dtype: DType) -> float:
    """Past this, or below its inverse, a product of four values leaves the range."""
    return max(float(float_info(dtype).max) ** 0.25, 2.0**14)


def _is_extreme(values: Array) -> Array:
    if is_float(values.dtype):
        sizes, edge = np.abs(widen(values)), extreme_size(values.dtype)
        return np.asarray(((sizes > edge) & (sizes < np.inf)) | ((sizes > 0) & (sizes < 1 / edge)))
    lowest, highest = integer_range(values.dtype)
    if highest == 1:
        return np.zeros(values.shape, bool)
    return np.asarray((values == highest) | ((values == lowest) & (lowest < 0)))


def _of_floats(test: Callable[[Array, float], Array]) -> Callable[[Array], Array]:
    def applied(values: Array) -> Array:
        if not is_float(values.dtype):
            return np.zeros(values.shape, bool)
        return np.asarray(test(widen(values), float(float_info(values.dtype).smallest_normal)))

    return applied


# A value that is in several is blamed on the first.
CLASSES: dict[str, Callable[[Array], Array]] = {
    "nan": _of_floats(lambda x, _: np.isnan(x)),
    "infinity": _of_floats(lambda x, _: np.isinf(x)),
    "subnormals": _of_floats(lambda x, smallest: (x != 0) & (np.abs(x) < smallest)),
    "extremes": _is_extreme,
    "signed_zero": _of_floats(lambda x, _: (x == 0) & np.signbit(x)),
}


def has_extreme_floats(values: Array) -> bool:
    return is_float(values.dtype) and bool(_is_extreme(values).any())
