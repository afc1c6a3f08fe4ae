"""Gives each finding its kernel and its lines, and one of wrong values a map of them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuops.checker.findings import Finding
from gpuops.checker.found import Found
from gpuops.checker.huge_sizes import Probe
from gpuops.checker.scenario import Scenario, Symptom, WrongElements, admit
from gpuops.checker.scenarios import Scenarios
from gpuops.checker.subject import SILENCE, Subject
from gpuops.core.kernel import recording
from gpuops.emulator.faults import FindingOrigin
from gpuops.emulator.sanitizer.stores import StoreLog, store_log
from gpuops.emulator.schedules import IN_ORDER
from gpuops.errors import GpuopsError
from gpuops.harness.error_maps import error_map
from gpuops.harness.formatting import show_index
from gpuops.harness.locating import origin_in, places_of
from gpuops.harness.places import ErrorMap
from gpuops.harness.shapes import Point, Shapes
from gpuops.signatures.space import describe

# Multiples of any usual tile keep a size's remainder, and so its bug.
_GROWTH = {1: (1024, 4096), 2: (64, 256), 3: (16,)}  # by the number of dimensions that grow
_MAX_WORK = 1 << 22


def pinpoint(subject: Subject, found: Found, seed: int) -> Found:
    """Launches a failure's case again, and larger ones. They count as no cases."""
    case, symptom = found.case, found.symptom
    if not (symptom and isinstance(case, Scenario)):
        return found
    if symptom.wrong:
        found = found._replace(error_map=_map(symptom.wrong, case))
    if found.is_warning or not subject.device.is_cpu:
        return found
    subject = replace(subject, printing=SILENCE)
    if symptom.wrong or symptom.kind == "input-changed":
        found = found._replace(origin=_store(subject, case, symptom))
    if symptom.wrong and not _shows_a_pattern(symptom.wrong):
        found = found._replace(
            error_map=_larger_map(subject, case, symptom, seed) or found.error_map
        )
    return found


def located(finding: Finding, found: Found, kernel: FindingOrigin | None) -> Finding:
    symptom, case = found.symptom or Symptom("", ""), found.case
    origin = found.origin or symptom.origin or kernel
    places = places_of(origin, symptom.python_line)
    if isinstance(case, Probe):
        words = describe(case.point or {}) or f"shape {case.shape}"
    else:
        words = _describe(case) if case else ""
    name = next((known.kernel for known in (origin, kernel) if known and known.kernel), "")
    return replace(finding, kernel=name, case=words, _places=places, _error_map=found.error_map)


def _describe(case: Scenario) -> str:
    notes = {
        f"{case.layout} layout": case.layout != "contiguous",
        "in place": case.in_place is not None,
        "in another order": case.schedule != IN_ORDER,
    }
    return ", ".join([case.sizes, *filter(notes.get, notes)])


def _store(subject: Subject, case: Scenario, symptom: Symptom) -> FindingOrigin | None:
    """The one that wrote the worst element, or that wrote to the input."""
    with store_log.set(stores := StoreLog()), recording() as kernels:
        subject.run(case)
    if wrong := symptom.wrong:
        store = stores.writer_of(wrong.actual.tobytes(), wrong.worst * wrong.actual.itemsize)
        index = tuple(map(int, np.unravel_index(wrong.worst, wrong.actual.shape)))
        note = f"the store of {wrong.output}{show_index(index)}"
    else:
        store, note = stores.writer_to(str(symptom.cause)), f"a store to {symptom.cause}"
    for kernel in reversed(kernels):
        if store and kernel.module.program.entry(kernel.name) == store.entry:
            return FindingOrigin(
                kernel.name, kernel.module.program.source, [(store.location, note)]
            )
    return origin_in(kernels)


def _map(wrong: WrongElements, case: Scenario) -> ErrorMap | None:
    return error_map(wrong.output, wrong.mask, case.sizes)


def _shows_a_pattern(wrong: WrongElements) -> bool:
    sides = wrong.mask.shape[-2:]
    return bool(sides and min(sides) >= 16 and not wrong.mask.all())


def _larger_map(subject: Subject, case: Scenario, symptom: Symptom, seed: int) -> ErrorMap | None:
    """Of the first larger case in which some elements are right, or else of the first."""
    assert symptom.wrong
    maps, name = [], symptom.wrong.output
    for shapes, point in _larger(subject, case, subject.output_names.index(name)):
        drawn = Scenarios(subject, seed).draw(shapes, case.values, point=point)
        inputs = list(drawn.inputs)
        for position in subject.options.scalars:
            if subject.options.names[position] not in point:
                inputs[position] = case.inputs[position]
        larger = admit(subject.options, replace(case, inputs=tuple(inputs), point=point))
        try:
            seen = subject.observe(larger).symptoms
        except GpuopsError:  # the reference or the compiler may refuse it
            break
        alike = [
            s.wrong for s in seen if s.wrong and (s.kind, s.wrong.output) == (symptom.kind, name)
        ]
        if not alike:
            break
        mask = np.logical_or.reduce([wrong.mask for wrong in alike])
        maps.append(_map(alike[0]._replace(mask=mask), larger))
        if not mask.all():
            return maps[-1]
    return next(iter(maps), None)


def _larger(subject: Subject, case: Scenario, output: int) -> Iterator[tuple[Shapes, Point]]:
    if space := subject.options.sized:
        axes = (space.signature.outputs[output].extents or ())[-2:]
        names = {name for axis in axes for name in axis.names}
        for more in _GROWTH.get(len(names), ()):
            point = space.nearest({k: n + more * (k in names) for k, n in case.point.items()})
            if point and point != case.point and space.work(point) <= _MAX_WORK:
                yield space.shapes(point), point
        return
    sides = case.shape[-2:] or (1,)
    for more in _GROWTH[len(sides)]:
        for shapes in subject.options.space.like(tuple(extent + more for extent in sides))[:1]:
            if math.prod(case.shape) < max(map(math.prod, shapes)) <= _MAX_WORK:
                yield shapes, {}
