"""How a test's result gets from a worker to the controller: on pytest's report of it."""

import json
from typing import Any

import pytest

from gpuops.reporting.findings import packed, unpacked
from gpuops.reporting.results import CaseResult

_PACKED = "gpuops_packed"
_MAX_CHARACTERS = 20_000  # of a message, since each case of an operator may raise the same


def sendable(message: str) -> str:
    """A lone surrogate cannot be sent, and of a long message the two ends say most."""
    text, kept = message.encode(errors="backslashreplace").decode(), _MAX_CHARACTERS // 3
    if len(text) <= _MAX_CHARACTERS:
        return text
    return f"{text[:kept]}\n... {len(text) - 2 * kept:,} characters ...\n{text[-kept:]}"


def reason_of_skip(report: pytest.TestReport | pytest.CollectReport) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
    return reason.removeprefix("Skipped").removeprefix(": ")


def attach(report: pytest.TestReport, result: CaseResult) -> None:
    fields = vars(result) | {"message": sendable(result.message)}
    fields["findings"] = packed(result.findings)
    report.gpuops_result = fields  # type: ignore[attr-defined]


def attached(report: pytest.TestReport) -> CaseResult | None:
    fields = getattr(report, "gpuops_result", None)
    return CaseResult(**fields | {"findings": unpacked(fields["findings"])}) if fields else None


def pack(report: pytest.TestReport) -> dict[str, Any] | None:
    """execnet's encoder is written in Python, and takes longer than many a case does.

    None for a report that JSON might not carry unchanged.
    """
    if not report.passed or report.sections or report.user_properties:
        return None
    try:
        return {_PACKED: json.dumps(vars(report))}
    except (TypeError, ValueError):  # another plugin has put something on it
        return None


def unpack(data: dict[str, Any]) -> pytest.TestReport | None:
    if _PACKED not in data:
        return None
    fields = data | json.loads(data[_PACKED])
    del fields[_PACKED]
    return pytest.TestReport(**fields | {"location": tuple(fields["location"])})
