"""Integer arithmetic that saturates."""

from collections.abc import Callable

import numpy as np

from gpuops.catalog.common import header
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.dtypes import INTEGERS, Array, integer_range
from gpuops.opdef.elementwise import Elementwise


def _saturating(
    name: str, exact: Callable[[Array, Array, int], Array], doc: str, commutative: bool
) -> Elementwise:
    """`exact` gets arrays of Python's integers, and the number of value bits."""

    def reference(x: Array, y: Array) -> Array:
        lowest, highest = integer_range(x.dtype)
        result = np.asarray(exact(x.astype(object), y.astype(object), highest.bit_length()), object)
        return np.asarray(np.clip(result, lowest, highest), x.dtype)

    return Elementwise(
        name,
        f"{name}(x, y)",
        preamble=header("fixed_point.cuh"),
        doc=doc,
        inputs=["x", "y"],
        dtypes=INTEGERS,
        reference=reference,
        tolerance=EXACT,
        commutative=commutative,
    )


OPERATORS = (
    _saturating("add_saturate", lambda x, y, _: x + y, "x + y, clipped to the dtype.", True),
    _saturating("subtract_saturate", lambda x, y, _: x - y, "x - y, clipped to the dtype.", False),
    _saturating(
        "rmulh",
        lambda x, y, k: (x * y + 2 ** (k - 1)) >> k,
        "The rounded high half of x * y: (x * y + 2^(k - 1)) >> k for k value bits, clipped.",
        True,
    ),
)
