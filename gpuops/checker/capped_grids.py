"""Finds the sizes just past where a grid stops growing. Only a loop covers the rest."""

import math
from collections.abc import Iterator

from gpuops.checker.dry_runs import dry_run
from gpuops.checker.subject import Subject
from gpuops.checker.sweep import Sweep
from gpuops.harness.shapes import Point

MAX_WHOLE = 52 << 20  # elements in all, of a case whose every value is compared
_FAR = 1 << 29  # elements


def past_capped_grids(subject: Subject, sweep: Sweep) -> Iterator[Point]:
    """Those that are too large to compare whole are left in `sweep.past_caps`, for a probe."""
    space, seen = subject.options.sized, set()
    assert space
    for name in space.names:
        for cap, point in _past_the_caps(subject, sweep, name):
            if cap not in seen and point[name] > sweep.longest.get(name, 0):
                seen.add(cap)
                # With no sanitizer, a kernel runs many times as fast.
                if sum(space.sizes(point)) <= MAX_WHOLE and point[name] <= 16 * sweep.reach(name):
                    yield point
                else:
                    sweep.past_caps.append(point)


def _past_the_caps(subject: Subject, sweep: Sweep, name: str) -> Iterator[tuple[object, Point]]:
    space = subject.options.sized
    assert space

    def at(length: float) -> Point:
        return next(sweep.along(name, [int(length)]), space.least)

    def threads(point: Point) -> dict[str, int]:
        found: dict[str, int] = {}
        for kernel in dry_run(subject, point) or ():
            found[kernel.name] = found.get(kernel.name, 0) + math.prod(kernel.grid + kernel.block)
        return found

    far = 1 << 28
    while far > 1 << 12 and max(space.sizes(at(far))) > _FAR:
        far //= 2
    most, fewer = threads(at(far)), threads(at(far // 2))
    for kernel, count in most.items():
        if fewer.get(kernel) == count and max(space.sizes(at(far))) > count > 1 << 12:
            low, high = 1.0, float(far)
            while high > 1.005 * low:
                point = at(middle := math.sqrt(low * high))
                is_past = max(space.sizes(point)) > count and threads(point).get(kernel) == count
                low, high = (low, middle) if is_past else (middle, high)
            yield (kernel, count), at(high * 1.01 + 3)
