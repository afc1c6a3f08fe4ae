"""Gives a case's finding a line: its kernel's, or else the one that declares its operator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from gpuops.core.kernel import BoundKernel, recording
from gpuops.emulator.ptx.syntax import SourceLine
from gpuops.harness.locating import origin_in, places_of, python_place
from gpuops.harness.places import Place
from gpuops.jobs.using.implementation import Implementation
from gpuops.opdef.operator import Operator
from gpuops.reporting.findings import FindingRecord, placed
from gpuops.reporting.results import CaseResult


@contextmanager
def locating_findings(
    result: CaseResult, operator: Operator, using: Implementation | None, is_users: bool
) -> Iterator[None]:
    """A built-in operator's kernels come of a template, whose line would say nothing."""
    with recording() if is_users else nullcontext(list[BoundKernel]()) as kernels:
        yield
    result.findings = [_located(found, kernels, operator, using) for found in result.findings]


def _located(
    finding: FindingRecord,
    kernels: Sequence[BoundKernel],
    operator: Operator,
    using: Implementation | None,
) -> FindingRecord:
    kernel, places = finding.kernel, finding.places
    if not (kernel or places) and (origin := origin_in(kernels)):
        places = tuple(place for place in places_of(origin) if place.is_file)
        kernel = origin.kernel if places else ""
    if not any(place.is_file for place in places):
        places += tuple(_declaration(operator, using))
    return placed(replace(finding, kernel=kernel or operator.name), places)


def _declaration(operator: Operator, using: Implementation | None) -> list[Place]:
    declared = operator._declared_at
    if using:
        code = getattr(getattr(using._module, operator.name), "__code__", None)
        declared = (code.co_filename, code.co_firstlineno) if code else None
    return python_place(declared and SourceLine(*declared), f"the operator {operator.name}")
