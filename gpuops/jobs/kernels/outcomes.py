"""Checks an entry of a job, and fills in its result: verdict, cause and findings."""

from gpuops.checker.findings import Report
from gpuops.core.kernel import inspecting_for
from gpuops.devices.protocol import Device
from gpuops.jobs.kernels.checking import KernelCheck
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.outcomes import recording_errors
from gpuops.reporting.findings import records_of_check
from gpuops.reporting.results import CaseResult, Cause

_CAUSES: dict[str, Cause] = {"timeout": "timeout", "exception": "exception"}
_CAUSES |= dict.fromkeys(("race", "uninitialised", "out-of-bounds", "barrier", "endless"), "fault")
_CAUSES |= dict.fromkeys(("warp-mask", "launch", "assertion", "fault"), "fault")


def judge_entry(result: CaseResult, entry: KernelEntry, device: Device, tier: str) -> None:
    """Of a glob's kernels, one that cannot run does not stop the rest."""
    parts: list[CaseResult] = []
    with recording_errors(result), inspecting_for(device):
        check = KernelCheck(entry)
        for kernel in check.kernels:
            parts.append(part := CaseResult(result.id, result.operator, ""))
            with recording_errors(part):
                record_report(part, check.run(kernel, device, result.seed, tier)[1])
            if kernel and check.is_glob:
                part.message = f"{kernel.name}:\n{part.message}"
        gravest = max(parts, key=lambda part: (part.verdict == "failed", part.is_bad))
        result.verdict, result.cause = gravest.verdict, gravest.cause
        result.message = "\n\n".join(part.message for part in parts if part.message)
        result.findings = [finding for part in parts for finding in part.findings]
        result.unreached = [line for part in parts for line in part.unreached]


def record_report(result: CaseResult, report: Report) -> None:
    result.findings = records_of_check(report)
    result.message = "\n".join(line for _, line in report._lines())  # with the unreached lines
    if report.failures:
        result.verdict, result.cause = "failed", _CAUSES.get(report.failures[0].kind, "mismatch")
    else:
        result.unreached = [f"{file}:{line}" for file, line, _ in report.line_coverage.unreached]
