"""A finding as the reports hold it, whichever command found it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from gpuops.documents import plain, rebuilt
from gpuops.harness.places import ErrorMap, Place, foremost

if TYPE_CHECKING:
    from gpuops.checker.findings import Finding, Report

Severity = Literal["error", "warning"]
USAGE = "usage"  # the kind for a kernel that was not checked, since its table is wrong


@dataclass(frozen=True)
class FindingRecord:
    """It says what was found. The verdict of the result that holds it says what that means."""

    kind: str
    message: str
    severity: Severity = "error"
    kernel: str = ""
    file: str = ""  # absolute until it is written, and then relative to the repository
    line: int = 0  # 0 where there is no file
    case: str = ""
    rerun: str = ""
    accepted: str = ""  # the user's reason for letting it pass
    places: tuple[Place, ...] = ()  # that line, and others such as a race's second side
    error_map: ErrorMap | None = None

    @property
    def is_failure(self) -> bool:
        return self.severity == "error" and not self.accepted

    @property
    def heading(self) -> str:
        """As a compiler would say it, so that editors and CI logs link to the line."""
        place = f"{self.file}:{self.line}: " * bool(self.file)
        level = "accepted" if self.accepted else self.severity
        return f"{place}{level}: {self.kind}" + f" in {self.kernel}" * bool(self.kernel)


def placed(finding: FindingRecord, places: Sequence[Place]) -> FindingRecord:
    file, line = (place.file, place.line) if (place := foremost(places)) else ("", 0)
    return replace(finding, file=file, line=line, places=tuple(places))


def records_of_check(report: "Report", rerun: str = "") -> list[FindingRecord]:
    """The failures, then the warnings, and then those that are accepted."""
    by_severity: dict[Severity, list[Finding]] = {
        "error": report.failures,
        "warning": [*report.warnings, *report._accepted],
    }
    return [
        FindingRecord(
            *(found.kind, found.message, severity, found.kernel, found.file, found.line),
            case=found.case,
            rerun=rerun,
            accepted=found._acceptance.reason if found._acceptance else "",
            places=found._places,
            error_map=found._error_map,
        )
        for severity, findings in by_severity.items()
        for found in findings
    ]


def packed(findings: Sequence[FindingRecord]) -> str:
    """As ASCII, which any channel between processes carries."""
    return json.dumps(plain(findings)) if findings else ""


def unpacked(text: str) -> list[FindingRecord]:
    return [rebuilt(FindingRecord, fields) for fields in json.loads(text)] if text else []
