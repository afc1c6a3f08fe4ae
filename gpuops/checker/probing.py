"""Runs the probes of huge sizes, up to the first that shows something."""

import math
from collections.abc import Hashable, Iterable, Iterator

from gpuops.checker.assumptions import GRID_LIMIT, describe_grid_limit, describe_index_limit
from gpuops.checker.diagnosis import explain_probe
from gpuops.checker.dry_runs import is_past_a_grids_limit
from gpuops.checker.found import Found
from gpuops.checker.huge_points import run_probe_at
from gpuops.checker.huge_sizes import Probe, run_probe
from gpuops.checker.ledger import Ledger, LeftOut
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.checker.subject import Subject
from gpuops.checker.symptoms import NOT_FINITE
from gpuops.harness.shapes import INDEX_EDGES


def probe_findings(
    subject: Subject, groups: Iterable[list[Probe]], ledger: Ledger, muted: set[Hashable]
) -> Iterator[Found]:
    """In a group, a probe is tried only if those before it could not run."""
    for group in groups:
        gaps = []
        for probe in group:
            seen = (run_probe if probe.point is None else run_probe_at)(subject, probe)
            if not isinstance(seen, LeftOut):
                ledger.note_run(probe.shape)
            elif seen.is_refusal and _is_past_an_assumption(subject, probe):
                seen = Symptom("exception", seen.detail)
            else:
                gaps.append((probe.shape, seen._replace(point=probe.point)))
                continue
            if seen and assumes_a_grid_limit(subject, seen):
                yield from grid_limit_findings(subject, probe, seen, muted)
                continue
            if seen and muted.isdisjoint((seen.key, seen.kind)):
                yield _finding(subject, probe, seen, ledger)
                return
            break
        else:
            ledger.left_out += gaps[:1]


def assumes_a_grid_limit(subject: Subject, symptom: Symptom) -> bool:
    return not subject.options.strict and is_past_a_grids_limit(symptom.fault)


def grid_limit_findings(
    subject: Subject, case: Scenario | Probe, symptom: Symptom, muted: set[Hashable]
) -> Iterator[Found]:
    """One for each axis of the grid."""
    if symptom.key not in muted:
        muted.add(symptom.key)
        message = describe_grid_limit(subject, case.point or {}, symptom)
        yield Found(GRID_LIMIT, message, case=case, symptom=symptom, is_assumption=True)


def _is_past_an_assumption(subject: Subject, probe: Probe) -> bool:
    return not subject.options.strict and math.prod(probe.shape) > INDEX_EDGES[0]


def _finding(subject: Subject, probe: Probe, symptom: Symptom, ledger: Ledger) -> Found:
    size = math.prod(probe.shape)
    if _is_past_an_assumption(subject, probe):
        ledger.forget_past(size)
        is_refused = symptom.kind in ("launch", "exception")  # and so no index is to blame
        message = describe_index_limit(subject, is_wrapped=size > INDEX_EDGES[1] and not is_refused)
        return Found(
            "index-overflow", message, True, probe, symptom, is_fault=True, is_assumption=True
        )
    kind = "overflow" if symptom.kind == NOT_FINITE else symptom.kind
    is_only_long = probe.point is not None and size < INDEX_EDGES[0]
    if not is_only_long and kind not in ("launch", "exception"):
        kind = "index-overflow"
    message = explain_probe(probe, symptom, kind)
    return Found(kind, message, probe.is_warning, probe, symptom, is_fault=True)
