"""Wording that the reports share, about a run and its cases."""

import re
import shlex

from gpuops.reporting.results import CaseResult, Run

# What XML forbids, what UTF-8 cannot hold, and what a terminal would act on.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

VERDICT_WORDS = {"blocked": "could not run", "skipped": "skipped", "xfailed": "failed as expected"}


def printable(text: str) -> str:
    """Spells such characters as Python's escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def case_name(result: CaseResult, run: Run) -> str:
    return f"{result.id} (seed {result.seed})" if run.repeat > 1 else result.id


def row_name(result: CaseResult) -> str:
    return f"{result.operator}{'.grad' * result.is_gradient}" or f"({result.id})"


def measurement(result: CaseResult) -> str:
    if result.error is None or result.limit is None:
        return ""
    if not (result.error or result.limit):
        return "exact"
    return f"{result.error:.4g} {result.unit}".rstrip() + f", tolerance {result.limit:.4g}"


def circumstances(run: Run) -> dict[str, str]:
    """All that tells a run from another of the same cases, by label."""
    facts = run.devices | run.versions | {"seed": str(run.seed), "tier": run.tier}
    if run.is_sanitized:
        facts["sanitizer"] = "on"
    if run.repeat > 1:
        facts["repeat"] = str(run.repeat)
    if run.shard:
        facts["shard"] = "{}/{}".format(*run.shard)
    return facts | {name: shlex.join(values) for name, values in run.selection.items() if values}
