"""Makes a failing scenario as small and as plain as it can be while it fails in the same way."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuops.checker.options import CheckOptions
from gpuops.checker.scenario import Observe, Scenario, Symptom
from gpuops.errors import DTypeError, UsageError
from gpuops.harness.shapes import SharedAxes
from gpuops.numerics.distributions import Distribution
from gpuops.numerics.dtypes import Array, bits, convert, is_float, widen

_BUDGET, _ELEMENTS_PER_TRY = 400, 1 << 16  # a try costs 1, and 1 more for each so many elements
_ONE_BY_ONE = 8  # with more elements than this, values are simplified in runs


class Shrinker:
    def __init__(
        self, options: CheckOptions, observe: Observe, scenario: Scenario, symptom: Symptom
    ) -> None:
        self._options, self._observe = options, observe
        self.scenario, self.symptom, self._budget = scenario, symptom, _BUDGET

    def run(self) -> None:
        for change in ({"in_place": None}, {"layout": "contiguous"}, {"repeats": False}):
            if any(getattr(self.scenario, name) != value for name, value in change.items()):
                self._accepts(replace(self.scenario, **change))
        self._shrink_shapes()
        for position, domain in enumerate(self._options.domains):
            if not isinstance(domain, Distribution):  # whose bounds are unknown
                self._simplify(position)
        self._shrink_shapes()

    def _accepts(self, candidate: Scenario) -> bool:
        if self._budget <= 0:
            return False
        self._budget -= 1 + max(x.size for x in candidate.inputs) // _ELEMENTS_PER_TRY
        with contextlib.suppress(UsageError):  # the reference may refuse it
            for symptom in self._observe(candidate):
                if symptom.key == self.symptom.key:
                    self.scenario, self.symptom = candidate, symptom
                    return True
        return False

    def _shrink_shapes(self) -> None:
        """Slices are cut, and not drawn again, since a few of their values may be the cause."""
        for axes in self._options.space.dimensions(tuple(x.shape for x in self.scenario.inputs)):
            run = 1 << max(self._extent(axes) - 1, 1).bit_length() - 1
            while run:
                extent = self._extent(axes)
                starts = [extent - run, 0, (extent - run) // 2]
                starts += range(extent) if run == 1 and extent <= _ONE_BY_ONE else []
                starts = list(dict.fromkeys(starts)) if extent > run else []
                if not any(self._accepts(self._without(axes, start, run)) for start in starts):
                    run //= 2

    def _extent(self, axes: SharedAxes) -> int:
        position, axis = axes[0]
        return int(self.scenario.inputs[position].shape[axis])

    def _without(self, axes: SharedAxes, start: int, count: int) -> Scenario:
        inputs = list(self.scenario.inputs)
        for position, axis in axes:
            inputs[position] = np.delete(inputs[position], slice(start, start + count), axis)
        return replace(self.scenario, inputs=tuple(inputs))

    def _simplify(self, position: int) -> None:
        size = self.scenario.inputs[position].size
        parts = [slice(None)] + [slice(i, i + 1) for i in range(size)] * (size > 1)
        if size > _ONE_BY_ONE:
            cuts = (np.linspace(0, size, n + 1, dtype=int).tolist() for n in (1, 2, 4, 8))
            parts = [slice(*ends) for cut in cuts for ends in pairwise(cut)]
        for part in parts:
            values = self.scenario.inputs[position].reshape(-1)
            for simpler in _simpler(values[part]):
                if np.array_equal(bits(simpler), bits(values[part])):
                    break  # it is already this simple
                is_allowed = self._options.allows(position, simpler).all()
                if is_allowed and self._set(position, part, simpler):
                    break

    def _set(self, position: int, part: slice, values: Array) -> bool:
        inputs = list(self.scenario.inputs)
        inputs[position] = inputs[position].copy()
        inputs[position].reshape(-1)[part] = values
        return self._accepts(replace(self.scenario, inputs=tuple(inputs)))


def _simpler(values: Array) -> Iterator[Array]:
    """The simplest first. 1 comes before 0, which hides more of what a kernel does."""
    wide = widen(values).astype(np.float64)
    with np.errstate(all="ignore"):
        candidates = [
            np.full(wide.shape, value) for value in (1, 0, -1, 2)[: 4 if wide.size == 1 else 2]
        ]
        if wide.size == 1 and np.isfinite(wide) and wide:
            tens = math.log10(abs(wide[0]))
            nearer = (n * math.copysign(1, tens) for n in (1, 2, 3, 4, 8, 20) if n < abs(tens))
            candidates += [np.copysign(10.0**tenfold, wide) for tenfold in nearer]
        if wide.size <= _ONE_BY_ONE:
            candidates += [np.array([float(f"{x:.{n}g}") for x in wide]) for n in (1, 2, 4)]
        elif is_float(values.dtype):
            candidates.append(np.rint(wide) + 0.0)
    for candidate in candidates:
        with contextlib.suppress(DTypeError):
            yield convert(candidate, values.dtype)
