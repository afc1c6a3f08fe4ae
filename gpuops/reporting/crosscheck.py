"""What `gpuops crosscheck` found."""

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence

from rich.console import Console

from gpuops.reporting.phrases import VERDICT_WORDS, counted, printable
from gpuops.reporting.terminal import plain_table
from gpuops.validation.crosscheck.outcomes import Outcome

_KINDS = ("identical", "explained", "unexplained", "stale", "blocked")
_WORDS = {kind: VERDICT_WORDS.get(kind, kind) for kind in _KINDS}


def show_outcomes(console: Console, outcomes: Sequence[Outcome], command: Sequence[str]) -> None:
    operators: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        operators[outcome.id.partition("/")[0]].append(outcome)
    counts: Counter[str] = Counter(outcome.kind for outcome in outcomes)
    kinds = [kind for kind in _KINDS if counts[kind] or kind not in ("stale", "blocked")]

    table = plain_table("operator", *map(_WORDS.__getitem__, kinds), "explained by")
    for name, own in operators.items():
        found: Counter[str] = Counter(outcome.kind for outcome in own)
        explanations = sorted({text for outcome in own for text in outcome.explanations})
        numbers = (str(found[kind] or "") for kind in kinds)
        table.add_row(printable(name), *numbers, ", ".join(explanations))
    console.print()
    console.print(table, soft_wrap=False)
    _show_problems(console, outcomes, command)

    console.print()
    stale = Counter(outcome.message for outcome in outcomes if outcome.kind == "stale")
    for reason, count in stale.items():
        console.print(f"{counted(count, 'stale case')}: {reason}")
    summary = ", ".join(f"{counts[kind]:,} {_WORDS[kind]}" for kind in kinds)
    if counts["stale"] + counts["blocked"] == len(outcomes):
        console.print(f"{summary}: nothing was compared", style="bold red")
    else:
        is_bad = counts["unexplained"] or counts["blocked"]
        console.print(summary, style="bold red" if is_bad else "bold green")


def _show_problems(console: Console, outcomes: Sequence[Outcome], command: Sequence[str]) -> None:
    """Names every case. The first of each operator and dtype gets its details."""
    groups: dict[tuple[str, ...], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.kind == "unexplained":
            groups[*outcome.id.split("/")[:2]].append(outcome)
        elif outcome.kind == "blocked":  # one fault on a GPU blocks all that follows
            groups[outcome.message,].append(outcome)
    for first, *others in groups.values():
        lines = [first.message, f"rerun: {shlex.join([*command, '--case', first.id])}"]
        if first.kind == "unexplained":
            lines += [f"also: {other.id}" for other in others]
        elif others:
            lines += [f"and {counted(len(others), 'more case')}"]
        console.print(printable(f"\n{_WORDS[first.kind].upper()} {first.id}"), style="bold red")
        console.print(printable(textwrap.indent("\n".join(lines), "  ")))
