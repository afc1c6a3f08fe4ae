"""The progress and summary of a job of users' kernels, for a terminal or a plain log."""

import textwrap
from collections import Counter
from pathlib import Path

from rich.text import Text

from gpuops.reporting.findings import FindingRecord
from gpuops.reporting.phrases import VERDICT_WORDS, case_name, counted, printable
from gpuops.reporting.results import CaseResult, Run
from gpuops.reporting.terminal import TerminalReport, plain_table


class KernelsReport(TerminalReport):
    noun = "kernel"

    def show_results(self, run: Run) -> None:
        """The table comes last, where a long log's reader looks first."""
        for result in sorted(run.results, key=lambda result: result.is_bad):
            if result.is_bad or result.verdict == "passed":  # which says what it is worth
                heading = f"{result.verdict.upper()} {case_name(result, run)}"
                text = result.details if result.is_bad else textwrap.indent(result.message, "  ")
                self._console.print(printable(heading), style=f"bold {_colour(result)}")
                self._console.print(printable(f"{text}\n"))
        table = plain_table("kernel", "result", "findings", "seconds")
        for result in run.results:
            name = result.operator + f" (seed {result.seed})" * (run.repeat > 1)
            verdict = Text(VERDICT_WORDS.get(result.verdict, result.verdict), _colour(result))
            table.add_row(name, verdict, printable(_findings(result)), f"{result.seconds:.1f}")
        self._console.print(table, soft_wrap=False)


def _colour(result: CaseResult) -> str:
    if result.is_bad:
        return "red"
    return "green" if result.verdict == "passed" else "yellow"


def _findings(result: CaseResult) -> str:
    counts = Counter("accepted" if f.accepted else f.severity for f in result.findings)
    parts = [_brief(f) for f in result.findings if f.severity == "error" and not f.accepted]
    parts += [f"{counts['accepted']} accepted"] * bool(counts["accepted"])
    parts += [counted(counts["warning"], "warning")] * bool(counts["warning"])
    parts += [f"{counted(len(result.unreached), 'line')} unreached"] * bool(result.unreached)
    return ", ".join(dict.fromkeys(parts))


def _brief(finding: FindingRecord) -> str:
    place = f" at {Path(finding.file).name}:{finding.line}"
    return finding.kind + place * bool(finding.line)
