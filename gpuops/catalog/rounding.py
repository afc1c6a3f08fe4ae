"""Rounding to whole numbers."""

from collections.abc import Callable

import numpy as np

from gpuops.catalog.common import STEPWISE
from gpuops.numerics.derived_tolerances import EXACT
from gpuops.numerics.distributions import Distribution, uniform
from gpuops.numerics.dtypes import FLOATS, Array
from gpuops.opdef.elementwise import Elementwise

_HALVES = Distribution("halves", lambda rng, shape, _: rng.integers(-200, 200, shape) / 2)


def _rounding(name: str, function: str, reference: Callable[..., Array], doc: str) -> Elementwise:
    return Elementwise(
        name,
        f"{function}(x)",
        doc=doc,
        inputs=["x"],
        dtypes=FLOATS,
        reference=reference,
        tolerance=EXACT,
        domain=[uniform(-20, 20), _HALVES],
        kinks=[-2.5, -0.5, 0.5, 2.5, 2.0**23, 2.0**52],  # adding a half rounds wrongly near these
        gradient=STEPWISE,
    )


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.asarray(whole + np.copysign(np.abs(x - whole) >= 0.5, x))


OPERATORS = (
    _rounding("ceil", "ceil", np.ceil, "Rounds up."),
    _rounding("floor", "floor", np.floor, "Rounds down."),
    _rounding("trunc", "trunc", np.trunc, "Rounds toward zero."),
    _rounding("round", "rint", np.rint, "Rounds to nearest, with ties to even."),
    _rounding("round_away", "round", _round_away, "Rounds to nearest, with ties away from zero."),
)
