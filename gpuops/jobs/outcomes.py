"""Runs a case or the coverage gate, and fills in its result: verdict, cause and worst error."""

import math
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpuops import catalog, errors
from gpuops.core.spec import TensorSpec
from gpuops.devices.protocol import Device
from gpuops.emulator.options import PrintBudget, launching
from gpuops.harness.compare import Worst
from gpuops.jobs import PACKAGE
from gpuops.jobs.case_findings import locating_findings
from gpuops.jobs.host import require_memory
from gpuops.jobs.using.implementation import Implementation
from gpuops.numerics.dtypes import is_float
from gpuops.opdef.operator import Operator
from gpuops.reporting.raised import records_of_error
from gpuops.reporting.results import CaseResult, Cause
from gpuops.validation.case import Case
from gpuops.validation.case_run import Evidence
from gpuops.validation.coverage import missing_cases, missing_gradients
from gpuops.validation.runner import run_case
from gpuops.validation.tiers import Tier

_SURELY_FITS = 1 << 26  # elements
_CAUSES: dict[type, Cause] = {
    errors.ValidationError: "mismatch",
    errors.KernelFault: "fault",
    errors.CompileError: "compile",
    MemoryError: "memory",
    errors.OutOfMemory: "memory",
    errors.DeviceError: "environment",
}


def judge_case(
    result: CaseResult,
    case: Case,
    device: Device,
    tier: Tier,
    printing: PrintBudget | None,
    using: Implementation | None = None,
) -> None:
    # ptxas takes longer than the cases do, and the built-in kernels meet it in the full tier.
    is_users = bool(using) or catalog.REGISTRY.find(result.operator) not in catalog.BUILT_IN
    locating = locating_findings(result, case.operator, using, is_users)
    with locating, recording_errors(result, bool(using)):
        _check_memory(case)
        with launching(assemble=tier.is_full or is_users, printing=printing):
            evidence = (using.run_case if using else run_case)(case, device, result.seed)
        _record_pass(result, case, evidence, device)
        if using and device.is_cpu:  # there is no plan, so every launch is the function's
            result.launches = evidence.launches


@contextmanager
def recording_errors(result: CaseResult, is_users: bool = False) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a user's code may raise anything, even pytest's skip
        record_error(result, error, is_users)


def record_error(result: CaseResult, error: BaseException, is_users: bool = False) -> None:
    record_failure(result, error)
    is_unexpected = result.cause == "exception" and not isinstance(error, errors.GpuopsError)
    result.message = _traceback(error, is_users) if is_unexpected else str(error)
    if isinstance(error, MemoryError):
        result.message = f"out of memory: {result.message}".removesuffix(": ")
    result.findings = records_of_error(error, result.id)
    worst = error._worst if isinstance(error, errors.ValidationError) else None
    _record_worst(result, worst if worst and worst.is_wrong else None)  # or only a guard is


def _record_pass(result: CaseResult, case: Case, evidence: Evidence, device: Device) -> None:
    _record_worst(result, evidence.worst)
    result.has_compared = evidence.has_compared
    # In other cases the plan's own copies launch too.
    if device.is_cpu and case.layout == "contiguous" and not case.in_place:
        result.launches = evidence.launches
    if evidence.zeros_would_pass:
        result.warnings.append(
            f"the tolerance of {result.operator} in {result.dtype} is so loose that an output of "
            "zeros would pass"
        )


def _record_worst(result: CaseResult, worst: Worst | None) -> None:
    if worst:
        result.error, result.limit, result.unit = float(worst.error), float(worst.limit), worst.unit


def _traceback(error: BaseException, is_users: bool) -> str:
    """From the user's first frame. A function of theirs that is written in C has none."""
    frames = error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).is_relative_to(PACKAGE):
        frames = frames.tb_next
    shown = frames if frames or is_users else error.__traceback__
    return "".join(traceback.format_exception(None, error, shown))


def _check_memory(case: Case) -> None:
    if math.prod(math.prod(shape) or 1 for shape in case.shapes) > _SURELY_FITS:
        require_memory(sum(map(_host_bytes, (*case.specs, *case.output_specs))))


def _host_bytes(spec: TensorSpec) -> int:
    """The host holds each tensor as values, between guard bands, and floats as float64 too."""
    return math.prod(spec.shape or ()) * (2 * spec.dtype.itemsize + 8 * is_float(spec.dtype))


def judge_coverage(
    result: CaseResult, operators: Sequence[Operator], cases: Sequence[Case], tier: Tier
) -> None:
    """A user's operator may leave its gradient undeclared. The result's message says so."""
    gaps = missing_cases(operators, cases, tier)
    gaps += missing_gradients([operator for operator in operators if operator in catalog.BUILT_IN])
    result.message = "\n".join(gaps or missing_gradients(operators))
    if gaps:
        result.verdict, result.cause = "failed", "coverage"


def record_failure(result: CaseResult, error: BaseException | None) -> None:
    causes = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    result.cause = next(causes, "exception")
    result.verdict = "blocked" if result.cause in ("memory", "environment") else "failed"
