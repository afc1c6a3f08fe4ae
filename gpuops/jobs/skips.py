"""Skips and expected failures, which users declare by globs of case ids."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from gpuops.jobs.rerun import rerun_command
from gpuops.jobs.settings import Excuse, Settings
from gpuops.reporting.results import GATE, CaseResult


def excuse_for(case_id: str, excuses: Iterable[Excuse]) -> Excuse | None:
    """Nothing excuses the coverage gate."""
    return next(
        (rule for rule in excuses if case_id != GATE and fnmatchcase(case_id, rule[0])), None
    )


def conclude(result: CaseResult, settings: Settings) -> None:
    """Holds a case that ran to what was expected of it, and gives a bad one its rerun command."""
    expected = None if result.verdict == "blocked" else excuse_for(result.id, settings.xfail)
    if expected and result.verdict == "failed":
        result.verdict, result.reason = "xfailed", expected[1]
    elif expected:
        fail_for_passing(result, expected[1])
    if result.verdict != "passed":
        result.rerun = rerun_command(settings, result, expected if result.is_bad else None)


def fail_for_passing(result: CaseResult, reason: str) -> None:
    result.verdict, result.cause, result.reason = "failed", "unexpected pass", reason
    result.message = f"it passed, but is expected to fail: {reason}"
