"""Findings from what a case or a test raised, and from what a session caught."""

from collections.abc import Sequence

from gpuops.emulator.faults import FindingOrigin, origin_of
from gpuops.errors import CompileError, KernelFault, ValidationError
from gpuops.harness.error_maps import map_of_comparison
from gpuops.harness.locating import places_of, places_of_compile_error, users_line
from gpuops.harness.places import Place
from gpuops.reporting.findings import FindingRecord, record_at, records_of_check

_MAX_CHARACTERS = 4000  # of a message, which the result has whole


def records_of_error(
    error: BaseException,
    case: str = "",
    rerun: str = "",
    kernel: FindingOrigin | None = None,
    otherwise: Sequence[Place] = (),
) -> list[FindingRecord]:
    """There are none for an error that says nothing of a kernel.

    `kernel` is to blame unless the error names one, and `otherwise` has the line if nothing does.
    """
    if isinstance(error, ValidationError) and error._report is not None:
        return records_of_check(error._report, rerun)
    origin, error_map = origin_of(error) or kernel, None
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
    if not any(place.is_file for place in places):
        places = (*places, *otherwise)
    message, name = str(error)[:_MAX_CHARACTERS], origin.kernel if origin else ""
    known = {"kernel": name, "case": case, "rerun": rerun}
    return [record_at(places, kind, message, error_map=error_map, **known)]
