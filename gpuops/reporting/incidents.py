"""What a session caught, as findings, and a program's run as results."""

from collections import defaultdict
from collections.abc import Sequence

from gpuops.frontends.journal import Incident, Journal
from gpuops.frontends.verdict import by_cause, describe_incidents
from gpuops.frontends.waivers import UNSUPPORTED, parse_waiver
from gpuops.reporting.findings import FindingRecord, placed
from gpuops.reporting.results import CaseResult


def records_of_incidents(incidents: Sequence[Incident], rerun: str = "") -> list[FindingRecord]:
    """One for each cause. Its case is the first test that showed it."""
    return [_record(first, rerun) for first, *_ in by_cause(incidents).values()]


def _record(incident: Incident, rerun: str) -> FindingRecord:
    kernel, kind, message, _, waiver, test, places = incident
    accepted = waiver and parse_waiver(waiver).reason
    finding = FindingRecord(kind, message, kernel=kernel, case=test, rerun=rerun, accepted=accepted)
    return placed(finding, places)


def results_of_program(journal: Journal, name: str, status: int, rerun: str) -> list[CaseResult]:
    """One for each kernel that has a finding, and then one for the program."""
    by_kernel = defaultdict(list)
    for incident in journal.incidents:
        by_kernel[incident.kernel].append(incident)
    results = [_of_kernel(kernel, incidents, rerun) for kernel, incidents in by_kernel.items()]
    program = CaseResult(f"program/{name}", name, "", launches=journal.launches, rerun=rerun)
    if status:
        program.verdict, program.cause = "failed", "crash" if status > 128 else "exception"
        program.message = f"the program's own status was {status}"
    elif not (journal.launches or results):
        program.verdict, program.cause = "blocked", "environment"
        program.message = "no kernel was launched on the CPU device, so nothing was checked"
    return [*results, program]


def _of_kernel(kernel: str, incidents: Sequence[Incident], rerun: str) -> CaseResult:
    result = CaseResult(f"kernel/{kernel}", kernel, "", rerun=rerun)
    result.findings = records_of_incidents(incidents, rerun)
    failing = [incident for incident in incidents if not incident.waiver]
    result.message = "\n".join(describe_incidents(failing))
    if any(incident.kind != UNSUPPORTED for incident in failing):
        result.verdict, result.cause = "failed", "fault"
    elif failing:
        result.verdict, result.cause = "blocked", "environment"
    return result
