"""Puts a problem on a device at full size, and checks all that it computes there.

The reference would take seconds on each large case. So large inputs repeat a sample, and an
output that repeats the sample's right answer needs no more of it.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpuops.bench.problems import Problem
from gpuops.bench.workloads import Workload
from gpuops.core.spec import Shape
from gpuops.devices.protocol import Device
from gpuops.errors import ValidationError
from gpuops.harness.large import Enlarged, repeated
from gpuops.harness.run import GuardedRun
from gpuops.numerics.dtypes import Array, bits

_SAMPLE_ELEMENTS = 7 << 17  # no power of two, at which a wrong index could wrap unseen


def sample_of(workload: Workload, problem: Problem) -> Problem:
    """A small problem whose inputs can be repeated to fill those of the timed one."""
    if not workload.is_sampled:
        return problem
    if workload.sample:
        return workload.at(workload.sample)
    height, *row = workload.timed
    sample = workload.at((min(height, max(_SAMPLE_ELEMENTS // math.prod(row), 1)), *row))
    ranks = [list(map(len, version.shapes)) for version in (sample, problem)]
    return sample if ranks[0] == ranks[1] and all(map(all, sample.shapes)) else problem


class Staged:
    """Given inputs that are smaller than the problem's, it repeats them."""

    def __init__(self, problem: Problem, hosts: Sequence[Array], device: Device) -> None:
        self.problem, self._hosts, self._guarded = problem, hosts, GuardedRun(device)
        inputs = zip(problem.layouts.items(), hosts, problem.shapes, strict=True)
        for (name, layout), values, shape in inputs:
            self._guarded.add_input(name, values, layout, Enlarged(shape))
        for position, spec in enumerate(problem.output_specs):
            large, start = Enlarged(spec.shape or ()), problem.output_init
            if position in problem.updates:
                self._guarded.write_in_place(f"out{position}", problem.updates[position])
            else:
                self._guarded.add_output(f"out{position}", spec, large=large, start=start)
        self.inputs = list(self._guarded.inputs.values())
        self.outputs = list(self._guarded.outputs.values())
        self.run = problem.bind(self.inputs, self.outputs)

    @property
    def bytes_moved(self) -> int:
        """If each input is read once, and each output written once."""
        return sum(tensor.nbytes for tensor in (*self.inputs, *self.outputs))

    def verify(self, sample: Problem, must_repeat: bool = False) -> None:
        """Runs once, and raises ValidationError if any element is wrong."""
        outputs = self._guarded.launch(self.run, sanitize=False).outputs
        results, device = [output.values for output in outputs.values()], self.outputs[0].device
        shapes = [spec.shape or () for spec in sample.output_specs]
        pairs = zip(results, shapes, strict=True)
        if must_repeat or all(shape and result.shape[1:] == shape[1:] for result, shape in pairs):
            try:
                for period in _periods(results, shapes):
                    sample.judge(self._hosts, period, device)
                return
            except ValidationError:
                if must_repeat:
                    raise
        self.problem.judge(list(map(repeated, self._hosts, self.problem.shapes)), results, device)


def _periods(results: Sequence[Array], shapes: Sequence[Shape]) -> Iterator[list[Array]]:
    """The first period of the results, and each that differs from it."""
    periods = itertools.zip_longest(*map(_parts, results, shapes))
    yield (first := list(next(periods)))
    for parts in periods:
        whole = [start.copy() for start in first]
        for values, part in zip(whole, parts, strict=True):
            if part is not None:  # which may stop short
                values[tuple(map(slice, part.shape))] = part
        if not all(map(np.array_equal, map(bits, whole), map(bits, first))):
            yield whole


def _parts(result: Array, shape: Shape) -> Iterator[Array]:
    for corner in itertools.product(*map(range, [0] * len(shape), result.shape, shape)):
        yield result[tuple(slice(at, at + n) for at, n in zip(corner, shape, strict=True))]
