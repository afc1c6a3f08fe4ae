"""Finds the elements that a reference ignores, such as padding and a cache's unused slots."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gpuops.checker.scenario import Scenario, domains_of
from gpuops.checker.subject import Subject
from gpuops.checker.values import UNUSED
from gpuops.core.spec import Shape
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, widen

_MAX_REGIONS, _MAX_ELEMENTS_SEEN = 300, 1 << 23  # for each input
_PER_LEVEL = 96
# A comparison is false of NaN, so an element that loses one would look unused without the others.
_STAND_INS = (np.nan, 1e30, -1e30)


def with_nan_where_ignored(subject: Subject, plain: Scenario) -> Iterator[Scenario]:
    """Nothing, if the reference uses every element."""
    options, reference, scenario = subject.options, subject.reference, plain
    wide = list(map(widen, plain.inputs))
    answer = reference.attempt(wide)
    if answer is None or any(np.isnan(widen(y)).any() for y in answer):
        return

    def ignores(position: int, region: Any) -> bool:
        changed = wide[position].copy()
        ramp = np.linspace(1, 2, changed.size).reshape(changed.shape)  # equal ones would tie
        for stand_in in _STAND_INS:
            changed[region] = (stand_in * ramp)[region]
            results = reference.attempt([*wide[:position], changed, *wide[position + 1 :]])
            if results is None or not all(map(np.array_equal, results, answer)):
                return False
        return True

    most = min(_MAX_REGIONS, _MAX_ELEMENTS_SEEN // max(sum(x.size for x in wide), 1) + 1)
    for position, domain in enumerate(domains_of(options, plain.point, list(plain.inputs))):
        values = plain.inputs[position]
        if position not in options.float_tensors or domain.is_own:
            continue
        if not domain.allows(nan := np.array(np.nan, values.dtype)):
            continue
        unused = np.zeros(values.shape, bool)
        for region in islice(_regions(values.shape), most):
            if not unused[region].all() and ignores(position, region):
                unused[region] = True
        if unused.any() and ignores(position, unused):
            scenario = scenario.with_input(position, np.where(unused, nan, values))
    if scenario is not plain:
        yield plain
        yield replace(scenario, values=UNUSED)


def _regions(shape: Shape) -> Iterator[tuple[Any, ...]]:
    """The whole, then planes at the ends of each axis, then ever smaller blocks."""
    yield (...,)
    for axis, extent in enumerate(shape if len(shape) > 1 else ()):
        ends = dict.fromkeys([*range(extent)[::-1][:8], *range(extent)[:2]])
        yield from ((*[slice(None)] * axis, index) for index in ends)
    rng = generator(0, "regions")
    for depth in range(1, len(shape) + 1):
        count = math.prod(shape[:depth])
        chosen: Array = rng.choice(count, min(count, _PER_LEVEL), replace=False)
        yield from zip(*np.unravel_index(chosen, shape[:depth]), strict=True)
