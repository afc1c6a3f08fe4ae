"""Makes a failing scenario as small and as plain as it can be while it fails in the same way."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, pairwise

import numpy as np

from gpuops.checker.cost import MAX_INSTRUCTIONS
from gpuops.checker.scenario import Observe, Scenario, Symptom, admit
from gpuops.checker.subject import Subject
from gpuops.checker.values import ORDINARY
from gpuops.errors import DTypeError, UsageError
from gpuops.harness.shapes import Point, SharedAxes
from gpuops.numerics.distributions import Distribution
from gpuops.numerics.dtypes import Array, bits, convert, is_float, widen

_BUDGET, _ELEMENTS_PER_TRY = 400, 1 << 16  # a try costs 1, and 1 more for each so many elements
_ONE_BY_ONE = 8  # with more elements than this, values are simplified in runs
_ISOLATING = 32  # tries for each input


class Shrinker:
    def __init__(
        self, subject: Subject, observe: Observe, scenario: Scenario, symptom: Symptom
    ) -> None:
        self._subject, self._options, self._observe = subject, subject.options, observe
        self._last = subject.spent + 1.5 * MAX_INSTRUCTIONS if self._options.sized else math.inf
        self.scenario, self.symptom, self._budget = scenario, symptom, _BUDGET

    def run(self) -> None:
        for change in ({"in_place": None}, {"layout": "contiguous"}, {"repeats": False}):
            if any(getattr(self.scenario, name) != value for name, value in change.items()):
                self._accepts(replace(self.scenario, **change))
        self._shrink_shapes()
        for position, domain in enumerate(self._options.domains):
            is_a_dimension = self._options.names[position] in self.scenario.point
            if not (is_a_dimension or isinstance(domain, Distribution)):  # whose bounds are unknown
                self._simplify(position)
                self._isolate(position)
        self._shrink_shapes()

    def _accepts(self, candidate: Scenario) -> bool:
        if self._budget <= 0 or self._subject.spent > self._last:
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
        if self._options.sized:
            for name in sorted(self.scenario.point, key=self.scenario.point.__getitem__)[::-1]:
                self._shrink_dimension(name)
            return
        for axes in self._options.space.dimensions(tuple(x.shape for x in self.scenario.inputs)):
            run = 1 << max(self._extent(axes) - 1, 1).bit_length() - 1
            while run:
                extent = self._extent(axes)
                starts = [extent - run, 0, (extent - run) // 2]
                starts += range(extent) if run == 1 and extent <= _ONE_BY_ONE else []
                starts = list(dict.fromkeys(starts)) if extent > run else []
                if not any(self._accepts(self._without(axes, start, run)) for start in starts):
                    run //= 2

    def _shrink_dimension(self, name: str) -> None:
        """Each tensor keeps its start, or else its end."""
        space, tried = self._options.sized, set()
        assert space
        is_empty = self.scenario.is_empty(self._options)
        cuts = [self.scenario.point[name] - space.least[name]]
        run = 1 << max(cuts[0], 1).bit_length() - 1
        while run and self.scenario.point[name] > 1:
            point = self.scenario.point
            targets = {**point, name: max(point[name] - (cuts.pop() if cuts else run), 1)}
            near = space.nearest(targets, name, at_most=True, may_be_empty=is_empty)
            is_new = near and near != point and tuple(near.items()) not in tried
            if near and is_new and near[name] and all(near[n] or not point[n] for n in point):
                tried.add(tuple(near.items()))
                # Among many ordinary values, one end is as good as the other.
                ends = [False, *[True] * (self.scenario.values != ORDINARY or point[name] < 64)]
                if any(self._accepts_cropped(near, keeps_end) for keeps_end in ends):
                    continue
            run //= 2 if targets[name] == max(point[name] - run, 1) else 1

    def _accepts_cropped(self, point: Point, keeps_end: bool) -> bool:
        assert self._options.sized
        inputs = []
        for x, shape in zip(self.scenario.inputs, self._options.sized.shapes(point), strict=True):
            pairs = zip(x.shape, shape, strict=True)
            kept = [(np.arange(new) + (old - new) * keeps_end) % max(old, 1) for old, new in pairs]
            inputs.append(x[np.ix_(*kept)] if x.size and x.ndim else np.resize(x, shape))
        with contextlib.suppress(UsageError):  # its conditions may leave no values
            cropped = replace(self.scenario, inputs=tuple(inputs), point=point)
            return self._accepts(admit(self._options, cropped))
        return False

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
                if self._set(position, part, simpler):
                    break

    def _isolate(self, position: int) -> None:
        """Halves what is left of the values, so that the few that matter stand out among ones."""
        size, tries = self.scenario.inputs[position].size, count()
        parts = [(0, size)] * (size > _ONE_BY_ONE)
        while parts and next(tries) < _ISOLATING and self._budget > _BUDGET / 4:
            start, stop = parts.pop()
            values = self.scenario.inputs[position].reshape(-1)[start:stop]
            ones = np.ones_like(values)
            is_plain = np.array_equal(bits(values), bits(ones))
            if not (is_plain or self._set(position, slice(start, stop), ones)) and stop - start > 1:
                parts += [((start + stop) // 2, stop), (start, (start + stop) // 2)]

    def _set(self, position: int, part: slice, values: Array) -> bool:
        changed = self.scenario.inputs[position].copy()
        changed.reshape(-1)[part] = values
        candidate = self.scenario.with_input(position, changed)
        with contextlib.suppress(UsageError):
            return admit(self._options, candidate) is candidate and self._accepts(candidate)
        return False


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
