"""Skips and xfails, which users declare by globs of case ids."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from gpuops.jobs.rerun import rerun_command
from gpuops.jobs.settings import Settings, SkipRule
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
    if result.verdict != "passed":
        result.rerun = rerun_command(settings, result, xfail if result.is_bad else None)


def fail_for_passing(result: CaseResult, reason: str) -> None:
    result.verdict, result.cause, result.reason = "failed", "unexpected pass", reason
    result.message = f"it passed, but is expected to fail: {reason}"
