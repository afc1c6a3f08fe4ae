"""Asks a launcher what it would launch at some size. No block runs, and no memory is touched."""

from dataclasses import replace
from functools import partial

import numpy as np

from gpuops.checker.scenario import Scenario, draw
from gpuops.checker.subject import Subject
from gpuops.core.kernel import BoundKernel, recording
from gpuops.devices.discovery import cpu_like
from gpuops.emulator.options import Sample
from gpuops.errors import KernelFault
from gpuops.harness.large import Enlarged
from gpuops.harness.shapes import Point
from gpuops.numerics.distributions import generator


def dry_run(subject: Subject, point: Point) -> list[BoundKernel] | None:
    """None if the launcher or a launch refuses that size."""
    subject, space = replace(subject, device=cpu_like(subject.device)), subject.options.sized
    assert space
    shapes = (*space.shapes(point), *space.output_shapes(point))
    try:
        scenario = with_only_scalars(subject, point)
        outputs = [np.empty(0, dtype) for dtype in subject.reference.dtypes]
        run = subject.place(scenario, outputs, [Enlarged(shape, []) for shape in shapes])
        with recording() as kernels:
            subject.launch(run, scenario, reads=False, sample=Sample(lambda _: [], 1))
    except (Exception, SystemExit):  # a case of that size will report whatever it is
        return None
    return kernels


def with_only_scalars(subject: Subject, point: Point) -> Scenario:
    options = subject.options
    shapes = tuple(() if i in options.scalars else (0,) for i in range(len(options.dtypes)))
    return draw(options, shapes, point, partial(generator, 0, "huge"))


def is_past_a_grids_limit(fault: KernelFault | None) -> bool:
    """That of x is 2^31 blocks, and so a matter of 32-bit indices."""
    return fault is not None and fault.cause in [(f"grid.{axis}", "too large") for axis in "yz"]


def grid_limit(subject: Subject, point: Point) -> str | None:
    """The condition under which the launch that was refused at that point fits its grid."""
    space = subject.options.sized
    if not space:
        return None
    for name in sorted(point, key=point.__getitem__, reverse=True):
        low, high = space.least[name], point[name]
        if dry_run(subject, {**point, name: low}) is None:
            continue
        while high - low > 1:
            middle = (low + high) // 2
            near = space.nearest({**point, name: middle}, name, at_most=True)
            fits = near is None or dry_run(subject, near) is not None
            low, high = (middle, high) if fits else (low, middle)
        last = space.nearest({**point, name: low}, name, at_most=True) or space.least
        return f"{name} <= {last[name]}"
    return None
