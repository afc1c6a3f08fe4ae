"""The slopes of a reference, from central differences in float64."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuops.numerics.distributions import Generator, generator
from gpuops.numerics.dtypes import Array

FlatFunction = Callable[[Array], Array]  # from one input to all the outputs' elements, flat

_REFERENCE_ULPS = 8
_SMOOTH = 1e-6
_MAX_WORK, _MAX_ENTRIES = 1 << 26, 1 << 22  # elements that the reference reads, and slopes kept
_SOUGHT = 8
_JOINT_MOVES, _ADDITIVE = 8, 1e-2


class Jacobian(NamedTuple):
    """The last axis of each array runs over the outputs' elements."""

    rows: Array  # the flat position in the input whose slope each entry is
    slopes: Array
    curvature: Array  # x times the second derivative: what rounding x does to a slope
    truncation_error: Array  # large near a kink, a jump or a pole
    noise: Array  # what the reference's own rounding can do
    dependence: Array  # 1, or next to nothing where an output does not move with the input

    @property
    def errors(self) -> Array:
        return np.asarray(self.truncation_error + self.noise)

    @property
    def scales(self) -> Array:
        """Each slope's size plus the usual size, since a formula for a small one may cancel."""
        return np.asarray(np.abs(self.slopes) + self.dependence * usual_size(self.slopes))

    @property
    def is_smooth(self) -> Array:
        """For each output."""
        allowed = _SMOOTH * self.scales + 8 * self.noise
        return np.asarray((self.truncation_error <= allowed).all(axis=0))

    @property
    def relative_error(self) -> float:
        """The usual error of a smooth slope, as a share of the usual slope."""
        errors = self.errors[:, self.is_smooth]
        return usual_size(errors) / (usual_size(self.slopes) or 1)


def usual_size(values: Array) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if sizes.size else 0.0


def differentiate(
    function: FlatFunction, x: Array, rows: Array | None, rng: Generator, is_mixed: bool
) -> Jacobian:
    """`rows` gives the one element of x that each output depends on, if there is only one.

    The first step suits most functions. The others are for very fast and very flat ones. Where x
    `is_mixed`, with values of any scale, no usual size means anything, and each sets its own step.
    """
    found = []
    for steps in [_step(x, np.where(x == 0, 1, 0), 2.0**-17)] if is_mixed else _steps(x):
        if rows is None:
            found.append(_one_by_one(function, x, steps, rng))
        else:
            found.append(_all_at_once(function, x, steps, rows))
        if is_mostly_smooth(found[-1]) and found[-1].relative_error <= _SMOOTH:
            return found[-1]
    return min(found, key=lambda slopes: (not is_mostly_smooth(slopes), slopes.relative_error))


def is_mostly_smooth(jacobian: Jacobian) -> bool:
    return bool(jacobian.is_smooth.mean() >= 0.5)


def _steps(x: Array) -> Iterator[Array]:
    usual = usual_size(x) / 16 or 1
    for least, share in ((usual, 2.0**-17), (usual, 2.0**-25), (usual, 2.0**-10), (1, 2.0**-10)):
        yield _step(x, least, share)


def _step(x: Array, least: float | Array, share: float) -> Array:
    """A power of two for each element, so that adding it is exact."""
    return np.asarray(np.exp2(np.floor(np.log2(np.maximum(np.abs(x), least)))) * share)


def _all_at_once(function: FlatFunction, x: Array, steps: Array, rows: Array) -> Jacobian:
    results = [function(np.asarray(x + k * steps))[None] for k in range(-2, 3)]
    return _from_results(results, x, steps, rows.reshape(1, -1), 1)


def _one_by_one(function: FlatFunction, x: Array, steps: Array, rng: Generator) -> Jacobian:
    """For every element, or where that is too much work, for a sample."""
    centre = function(x)
    count = min(_MAX_WORK // max(x.size, centre.size), _MAX_ENTRIES // centre.size)
    chosen = np.arange(x.size)
    if count < x.size:
        sought = (_influential(function, x, steps, rng) for _ in range(_SOUGHT))
        chosen = np.unique([0, x.size - 1, *sought, *rng.permutation(x.size)[:count]])

    results = [np.tile(centre, (chosen.size, 1)) for _ in range(5)]
    for row, position in enumerate(chosen):
        for k in (-2, -1, 1, 2):
            near = x.copy()
            near.flat[position] += k * steps.flat[position]
            results[k + 2][row] = function(near)
    rows = np.broadcast_to(chosen[:, None], results[0].shape)
    jacobian = _from_results(results, x, steps, rows, 1 / centre.size)
    if (is_flat := ~jacobian.slopes.any(axis=0)).any():
        jacobian.truncation_error[:, is_flat] += _joint_kinks(function, x, steps)[is_flat]
    return jacobian


def _joint_kinks(function: FlatFunction, x: Array, steps: Array) -> Array:
    """For each output, the size of a kink that shows only when several elements move, or 0.

    The median of three equal values stays put whichever one moves. But when they all do, the
    effects of two moves do not add up.
    """
    rng, centre = generator(0, "joint moves"), function(x)
    moved = mismatch = np.zeros(centre.shape)
    for _ in range(_JOINT_MOVES):
        a, b = (steps * rng.uniform(-1, 1, x.shape) for _ in range(2))
        by_a, by_b, by_both = (function(np.asarray(x + move)) - centre for move in (a, b, a + b))
        moved = np.fmax(moved, np.abs(by_both))
        mismatch = np.fmax(mismatch, np.abs(by_a + by_b - by_both))
    noise = _REFERENCE_ULPS * np.finfo(centre.dtype).eps * np.abs(centre)
    return np.where(mismatch > _ADDITIVE * moved + noise, mismatch / usual_size(steps), 0)


def _influential(function: FlatFunction, x: Array, steps: Array, rng: Generator) -> int:
    """An element that some output depends on, found by halving. A maximum has very few."""
    candidates, centre = rng.permutation(x.size), function(x)
    while candidates.size > 1:
        half, rest = np.array_split(candidates, 2)
        near = x.copy()
        near.flat[half] += steps.flat[half] * rng.uniform(0.5, 1, half.size)
        candidates = rest if np.array_equal(function(near), centre, equal_nan=True) else half
    return int(candidates[0])


def _from_results(
    results: list[Array], x: Array, steps: Array, rows: Array, flat_share: float
) -> Jacobian:
    """Takes the outputs with the input moved by -2 to 2 steps.

    Differences over one and two steps combine so that their leading errors cancel. The third and
    fourth differences measure what is left: no kink within two steps leaves both near zero.
    An output that does not move at all is most likely independent, and counts as `flat_share`.
    """
    eps, step = float(np.finfo(results[0].dtype).eps), steps.reshape(-1)[rows]
    far_below, below, centre, above, far_above = (result.astype(np.float64) for result in results)
    near, far = (above - below) / (2 * step), (far_above - far_below) / (4 * step)
    second = (below - centre) + (above - centre)
    fourth = (far_below - centre) + (far_above - centre) - 4 * second
    truncation_error = 2 * (np.abs(near - far) + np.abs(fourth) / step)
    size = np.abs(x.reshape(-1)[rows])
    # A result that cancels is as noisy as its terms, of which x times its slope is one.
    terms = np.abs(centre) + usual_size(centre) + size * np.minimum(np.abs(near), np.abs(far))
    dependence = np.where((near == 0) & (truncation_error == 0), flat_share, 1)
    return Jacobian(
        rows,
        slopes=(4 * near - far) / 3,
        curvature=size / step * np.abs(second / step),
        truncation_error=truncation_error,
        noise=dependence * _REFERENCE_ULPS * eps * terms / step,
        dependence=dependence,
    )
