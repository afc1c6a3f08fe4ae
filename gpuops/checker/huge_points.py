"""Probes a signature's kernel at sizes that are too large to compare whole.

As in `huge_sizes.py`, the tensors are lazily mapped zeros. Small inputs are drawn whole, so that
indices reach both ends of a huge table, and values are judged where a dimension is a batch's.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from gpuops.checker.cost import MAX_INSTRUCTIONS
from gpuops.checker.huge_sizes import (
    Probe,
    Window,
    blocks_near_the_edges,
    launch_probe,
    wrong_values,
)
from gpuops.checker.ledger import LeftOut
from gpuops.checker.scenario import Scenario, Symptom, domains_of, draw
from gpuops.checker.subject import Subject
from gpuops.checker.sweep import Sweep
from gpuops.core.spec import MAX_ELEMENTS
from gpuops.emulator.options import Sample
from gpuops.harness.large import Enlarged
from gpuops.harness.run import GuardedRun, RunResult
from gpuops.harness.shapes import INDEX_EDGES, Point
from gpuops.numerics.distributions import generator
from gpuops.numerics.dtypes import Array, bits, is_float
from gpuops.signatures.space import SignatureSpace

_MAX_DRAWN = {True: 1 << 18, False: 1 << 22}  # elements of an input, by whether it is of floats
_MAX_WHOLE = 1 << 28  # elements of a tensor, in a launch that runs every block
_WINDOW, _MAX_ROW = 1 << 13, 1 << 18  # elements


def probe_at(space: SignatureSpace, point: Point, is_whole: bool = False) -> Probe:
    shapes = (*space.shapes(point), *space.output_shapes(point))
    return Probe(max(shapes, key=math.prod), point, is_whole)


def probe_groups(subject: Subject, sweep: Sweep) -> Iterator[list[Probe]]:
    space = subject.options.sized
    assert space
    yield from ([probe_at(space, points[-1])] for points in sweep.unreached.values() if points)
    yield from ([probe_at(space, point, is_whole=True)] for point in sweep.past_caps)
    for edge in INDEX_EDGES:
        covered: set[int] = set()
        for number, tensor in enumerate(space.signature.tensors):
            points = (
                [] if number in covered else list(_past(space, tensor.dimensions, number, edge))
            )
            if points:
                covered |= {i for i, size in enumerate(space.sizes(points[0])) if size > edge}
                yield [probe_at(space, point) for point in points]


def _past(space: SignatureSpace, own: list[str], tensor: int, edge: int) -> Iterator[Point]:
    """That tensor is just past the edge: with many rows, nearly square, or with long rows."""
    ways = (
        [(own[0], own[-1], 1024), (own[0], own[-1], 46_400), (own[-1], own[0], 1024)] if own else []
    )
    for lead, other, length in ways[: 1 if len(own) == 1 else 3]:
        targets = dict.fromkeys(space.names, 2) | {other: length, lead: 1 << 10}
        for _ in range(6):
            if not (point := space.nearest(targets, lead)):
                break
            size = space.sizes(point)[tensor]
            if edge + (1 << 19) < size < 1.5 * edge:
                yield from [point] * (max(space.sizes(point)) < min(4 * edge, MAX_ELEMENTS))
                break
            power = sum(
                lead in axis.names for axis in space.signature.tensors[tensor].extents or ()
            )
            targets[lead] = int(point[lead] * ((edge + (1 << 20)) / size) ** (1 / power)) + 3


def run_probe_at(subject: Subject, probe: Probe) -> Symptom | LeftOut | None:
    options, space, point = subject.options, subject.options.sized, probe.point or {}
    assert space
    size, on_cpu = math.prod(probe.shape), subject.device.is_cpu
    if probe.is_whole and on_cpu and size > _MAX_WHOLE:
        return LeftOut(
            "it is just past a capped grid, and too large to run whole on the CPU device"
        )
    scenario = _small_inputs(subject, point)
    for position, domain in enumerate(domains_of(options, point, list(scenario.inputs))):
        if scenario.inputs[position].shape != space.shapes(point)[position] and not is_float(
            domain.dtype
        ):
            takes_zeros = domain.allows(np.zeros(1, domain.dtype)).all() and not domain.is_own
            if not takes_zeros or (domain.rule and domain.rule.is_distinct):
                return LeftOut(
                    f"a huge input is mostly zeros, which {domain.name} cannot be", is_a_limit=True
                )
    max_loops = int(MAX_INSTRUCTIONS / 8 / subject.kernels.loop_cost)
    is_sampled = on_cpu and not probe.is_whole
    sample = Sample(partial(blocks_near_the_edges, size), max_loops) if is_sampled else None
    batched = _batched(subject, scenario)
    windows = list(_windows(subject, scenario, batched)) if batched else []
    found = launch_probe(
        subject, partial(_place, subject, scenario, batched, windows, probe), sample
    )
    if not isinstance(found, RunResult):
        return found
    if windows:
        return next(wrong_values(subject, windows, found, is_sampled), None)
    for name, output in found.outputs.items() if probe.is_whole else ():
        is_telling = output.poison is not None and is_float(output.values.dtype)
        if is_telling and (bits(output.values) == output.poison).any():
            return Symptom("unwritten", f"The end of {name} is never written.")
    return None


def _small_inputs(subject: Subject, point: Point) -> Scenario:
    """An input that is too large to draw is left empty."""
    options, space = subject.options, subject.options.sized
    assert space
    pairs = zip(space.shapes(point), options.dtypes, strict=True)
    shapes = tuple(s if math.prod(s) <= _MAX_DRAWN[is_float(dtype)] else (0,) for s, dtype in pairs)
    return draw(options, shapes, point, partial(generator, 0, "huge"))


def _batched(subject: Subject, scenario: Scenario) -> list[int]:
    """The inputs that have the outputs' first dimension, if rows along it stand alone."""
    options, space, point = subject.options, subject.options.sized, scenario.point
    assert space
    inputs, outputs = space.signature
    lead = outputs[0].extents[0].bare_name if outputs[0].extents else None
    has_it = [x for x in space.signature.tensors if lead in x.dimensions]
    batched = [position for position, x in enumerate(inputs) if x in has_it]
    if not lead or not batched or subject.returns_outputs or not set(outputs) <= set(has_it):
        return []
    for x in has_it:
        first, *rest = x.extents or ()
        is_alone = first.bare_name == lead and not any(lead in axis.names for axis in rest)
        if not is_alone or math.prod(x.shape(point)[1:]) > _MAX_ROW // 8:
            return []
    rules = space.conditions.of_values.values()
    is_tied = any(lead in rule.names or rule.is_distinct or rule.is_sorted for rule in rules)
    others = [x for position, x in enumerate(scenario.inputs) if position not in batched]
    is_tied |= not all(is_float(options.dtypes[position]) for position in options.updates.values())
    if is_tied or lead in options.names or not all(x.size for x in others):
        return []
    if space.work({**point, lead: 1}) > 1 << 18 or point[lead] < 4 * _WINDOW:
        return []
    return (
        batched if subject.reference.separates(subject.reference.sample().inputs, batched) else []
    )


def _windows(subject: Subject, scenario: Scenario, batched: list[int]) -> Iterator[Window]:
    """At both ends, and where the count of elements passes each edge."""
    space, point = subject.options.sized, scenario.point
    assert space
    shapes = space.shapes(point)
    length, row = shapes[batched[0]][0], max(space.sizes(point)) // shapes[batched[0]][0]
    reach = max(_WINDOW // row, 4)
    middles = [edge // row for edge in INDEX_EDGES if 2 * reach < edge // row < length - 2 * reach]
    for start, stop in [
        (0, reach),
        (length - reach, length),
        *((m - reach, m + reach) for m in middles),
    ]:
        cut = tuple((stop - start, *s[1:]) if i in batched else s for i, s in enumerate(shapes))
        drawn = subject.reference.samples(cut, start, point)
        inputs = list(scenario.inputs)
        for i in batched:  # indices that were drawn whole stay, since they cannot be zeros
            is_kept = inputs[i].shape == shapes[i] and not is_float(inputs[i].dtype)
            inputs[i] = inputs[i][start:stop] if is_kept else drawn[i]
        if exact := subject.reference.attempt(inputs):
            yield Window(slice(start, stop), inputs, exact)


def _place(
    subject: Subject, scenario: Scenario, batched: list[int], windows: list[Window], probe: Probe
) -> tuple[GuardedRun, Scenario]:
    space, point = subject.options.sized, scenario.point
    assert space
    rows, large = [window.rows for window in windows], list[Enlarged | None]()
    for position, shape in enumerate(space.shapes(point)):
        is_drawn = (x := scenario.inputs[position]).shape == shape
        if windows and position in batched and (is_float(x.dtype) or not is_drawn):
            joined = np.concatenate([window.inputs[position] for window in windows])
            scenario = scenario.with_input(position, joined)
            large.append(Enlarged(shape, rows))
        else:
            large.append(None if is_drawn else Enlarged(shape, []))
    expected: list[Array] = []
    for position, shape in enumerate(space.output_shapes(point)):
        dtype = subject.reference.dtypes[position]
        if windows:
            parts = [subject.reference.rounded(window.exact)[position] for window in windows]
        elif probe.is_whole and shape and math.prod(shape[1:]) <= _MAX_ROW:  # only its end is read
            rows, parts = [slice(shape[0] - 1, shape[0])], [np.zeros((1, *shape[1:]), dtype)]
        else:
            rows, parts = [], [np.empty(0, dtype)]
        expected.append(np.concatenate(parts))
        large.append(Enlarged(shape, rows))
    return subject.place(scenario, expected, large), scenario
