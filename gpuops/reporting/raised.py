"""Findings from what a case or a test raised, and from what a session caught."""

from gpuops.emulator.faults import origin_of
from gpuops.errors import CompileError, KernelFault, ValidationError, WrongEntry
from gpuops.harness.error_maps import map_of_comparison
from gpuops.harness.locating import places_of, places_of_compile_error, users_line
from gpuops.reporting.findings import USAGE, FindingRecord, placed, records_of_check

_MAX_CHARACTERS = 4000  # of a message, which the result has whole


def records_of_error(error: BaseException, case: str = "", rerun: str = "") -> list[FindingRecord]:
    """There are none for an error that says nothing of a kernel or of its table."""
    if isinstance(error, WrongEntry):
        return [FindingRecord(USAGE, str(error)[:_MAX_CHARACTERS], rerun=rerun)]
    if isinstance(error, ValidationError) and error._report is not None:
        return records_of_check(error._report, rerun)
    origin, error_map = origin_of(error), None
    if isinstance(error, CompileError):
        kind, places = "compile", places_of_compile_error(error)
    elif isinstance(error, KernelFault):
        kind, places = error.kind, places_of(origin, users_line(error))
    elif isinstance(error, ValidationError):
        wrong = [(name, found) for name, found in error._comparisons.items() if not found.ok]
        is_unwritten = any(found.unwritten for _, found in wrong)
        kind = "unwritten" if is_unwritten else "wrong-value" if wrong else "mismatch"
        error_map = map_of_comparison(*wrong[0]) if wrong else None
        places = places_of(origin, users_line(error), "it is compared here")
    else:
        return []
    message, name = str(error)[:_MAX_CHARACTERS], origin.kernel if origin else ""
    finding = FindingRecord(kind, message, kernel=name, case=case, rerun=rerun, error_map=error_map)
    return [placed(finding, places)]
