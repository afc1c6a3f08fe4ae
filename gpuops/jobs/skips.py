"""Skips and xfails, which users declare by globs of case ids."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from gpuops.jobs.rerun import rerun_command, set_rerun
from gpuops.jobs.settings import Settings, SkipRule
from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.results import GATE, CaseResult


def matching_rule(case_id: str, rules: Iterable[SkipRule]) -> SkipRule | None:
    """The coverage gate can be neither skipped nor xfailed."""
    matches = (rule for rule in rules if fnmatchcase(case_id, rule[0]))
    return None if case_id == GATE else next(matches, None)


def conclude(result: CaseResult, settings: Settings) -> None:
    """Holds a case that ran to what was expected of it, and gives a bad one its rerun command."""
    xfail = None if result.verdict == "blocked" else matching_rule(result.id, settings.xfail)
    if xfail and result.verdict == "failed":
        result.verdict, result.reason = "xfailed", xfail[1]
    elif xfail:
        fail_for_passing(result, xfail[1])
    if table := settings.entry_of(result.id).get("table"):
        _point_at_the_table(result, *table)
    if result.verdict == "xfailed":
        result.findings = [replace(found, accepted=result.reason) for found in result.findings]
    if result.verdict != "passed" or result.findings:
        set_rerun(result, rerun_command(settings, result, xfail if result.is_bad else None))


def _point_at_the_table(result: CaseResult, file: str, line: int) -> None:
    """A pull request shows only what has a line."""
    if result.verdict == "failed" and all(found.severity != "error" for found in result.findings):
        kind = result.cause.replace(" ", "-")
        result.findings.append(FindingRecord(kind, result.message, kernel=result.operator))
    path = str(Path(file).resolve())
    result.findings = [
        found if found.line else replace(found, file=path, line=line) for found in result.findings
    ]


def fail_for_passing(result: CaseResult, reason: str) -> None:
    result.verdict, result.cause, result.reason = "failed", "unexpected pass", reason
    result.message = f"it passed, but is expected to fail: {reason}"
