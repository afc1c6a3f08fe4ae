"""What changed between two runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console

from gpuops.reporting.merging import severity
from gpuops.reporting.phrases import circumstances, counted, measurement, printable, row_name
from gpuops.reporting.results import CaseResult, Run

BeforeAndAfter = tuple[CaseResult, CaseResult]

_SHOWN = 20  # lines of each section


def show_changes(console: Console, before: Run, after: Run) -> None:
    old, new = _worst_by_id(before), _worst_by_id(after)
    pairs = [(old[id], new[id]) for id in new if id in old]
    verdicts = defaultdict(list)
    for was, now in pairs:
        if was.verdict != now.verdict:
            verdicts[_section(was, now)].append(f"{now.id}: {was.verdict} -> {now.verdict}")
    added = [result for id, result in new.items() if id not in old]
    failing = [f"{result.id}: absent -> failed" for result in added if result.verdict == "failed"]
    has_same_data = (before.seed, before.repeat) == (after.seed, after.repeat)
    measured = [(a, b) for a, b in pairs if has_same_data and a.verdict == b.verdict == "passed"]
    sections = {
        "Circumstances": list(_circumstances(before, after)),
        "New failures": verdicts["failure"] + failing,
        "Fixed": verdicts["fix"],
        "Other verdicts that changed": verdicts["other"],
        "Cases that came": [result.id for result in added],
        "Cases that went": [id for id in old if id not in new],
        "Errors that grew": _moves([(a, b) for a, b in measured if _error(b) > _error(a)]),
        "Errors that shrank": _moves([(a, b) for a, b in measured if _error(b) < _error(a)]),
        "Tolerances that changed": _moves(list(filter(_tolerance_changed, measured))),
    }

    common = counted(len(pairs), "case")
    console.print(f"\nAgainst the baseline, with {common} in common", style="bold")
    if before.doubt:
        console.print(printable(f"note: in the baseline, {before.doubt}"))
    if not has_same_data:
        console.print("note: the seeds differ, and so the data; errors are not compared")
    for title, lines in sections.items():
        if lines:
            console.print(f"\n{title} ({len(lines):,})", style="bold")
            rest = [f"... and {len(lines) - _SHOWN:,} more"] * (len(lines) > _SHOWN)
            console.print(printable("\n".join(f"  {line}" for line in lines[:_SHOWN] + rest)))
    if not any(sections.values()):
        console.print("Nothing changed.")


def _worst_by_id(run: Run) -> dict[str, CaseResult]:
    found: dict[str, CaseResult] = {}
    for result in run.results:
        found[result.id] = max(found.get(result.id, result), result, key=severity)
    return found


def _section(was: CaseResult, now: CaseResult) -> str:
    if now.verdict == "failed":
        return "failure"
    return "fix" if now.verdict == "passed" and was.verdict in ("failed", "xfailed") else "other"


def _circumstances(before: Run, after: Run) -> Iterator[str]:
    old, new = circumstances(before), circumstances(after)
    for name in old | new:
        if old.get(name) != new.get(name):
            yield f"{name}: {old.get(name, 'none')} -> {new.get(name, 'none')}"


def _error(result: CaseResult) -> tuple[float, float]:
    """Where tolerances vary by element, only the share tells which of two errors is the worse."""
    error = result.error or 0
    return (error, 0) if result.unit else (max(result.share_of_tolerance, 0), error)


def _tolerance_changed(pair: BeforeAndAfter) -> bool:
    was, now = pair
    return was.error == now.error and was.limit != now.limit


def _moves(pairs: Sequence[BeforeAndAfter]) -> list[str]:
    """A line for each operator and dtype, with the case that moved most. The largest come first."""

    def distance(pair: BeforeAndAfter) -> float:
        return abs(pair[1].share_of_tolerance - pair[0].share_of_tolerance)

    groups = defaultdict(list)
    for pair in sorted(pairs, key=distance, reverse=True):
        groups[row_name(pair[1]), pair[1].dtype].append(pair)
    return [
        f"{now.id}: {measurement(was)} -> {measurement(now)}"
        + (f", and {counted(len(others), 'more case')} of {name} {dtype}" if others else "")
        for (name, dtype), ((was, now), *others) in groups.items()
    ]
