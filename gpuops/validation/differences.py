"""The slopes of a reference, from central differences in float64."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuops.numerics.dtypes import Array

# Of each input's size. The first suits most functions; the others, very fast and very flat ones.
STEPS = (2.0**-17, 2.0**-25, 2.0**-10)
_REFERENCE_ERROR = 8 * np.finfo(np.float64).eps
_SMOOTH = 1e-6


class Slopes(NamedTuple):
    values: Array
    errors: Array  # what the differences themselves may be off by

    @property
    def scales(self) -> Array:
        """Each slope's size plus the usual size, since a formula for a small one may cancel."""
        return np.asarray(np.abs(self.values) + usual_size(self.values))

    @property
    def is_smooth(self) -> Array:
        """False near a kink, a jump or a pole."""
        return np.asarray(self.errors <= _SMOOTH * self.scales)


def usual_size(values: Array) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if sizes.size else 0.0


def step_sizes(x: Array, share: float) -> Array:
    """Powers of two, so that adding them to x is exact."""
    sizes = np.maximum(np.abs(x), usual_size(x) / 16 or 1)
    return np.asarray(np.exp2(np.floor(np.log2(sizes))) * share)


def central_differences(moved: Callable[[int], Array], step: Array) -> Slopes:
    """`moved(k)` is the function with its input moved by k steps.

    Differences over one and two steps combine so that their leading errors cancel. The third and
    fourth differences measure what is left: no kink within two steps leaves both near zero.
    """
    far_below, below, centre, above, far_above = map(moved, range(-2, 3))
    near, far = (above - below) / (2 * step), (far_above - far_below) / (4 * step)
    fourth = (far_below - centre) + (far_above - centre) - 4 * ((below - centre) + (above - centre))
    is_flat = (near == 0) & (far == 0) & (fourth == 0)
    noise = _REFERENCE_ERROR * (np.abs(centre) + usual_size(centre)) / step
    errors = 2 * (np.abs(near - far) + np.abs(fourth) / step) + np.where(is_flat, 0, noise)
    return Slopes(np.asarray((4 * near - far) / 3), np.asarray(errors))
