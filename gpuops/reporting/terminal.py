"""A run's progress and summary, for a terminal or a plain log."""

import io
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from gpuops.numerics.dtypes import group_names
from gpuops.reporting.phrases import VERDICT_WORDS, case_name, counted, printable, row_name
from gpuops.reporting.results import CaseResult, Run
from gpuops.reporting.summary import describe_devices, summary_lines
from gpuops.reporting.using import describe_implementation

_FAILURES_EXPLAINED, _FAILURES_NAMED = 10, 40
_QUIET_SECONDS = 5  # a shorter run needs no progress in its log
_LOG_WIDTH = 120


def plain_console() -> Console:
    """Prints text as it is: no markup is read into it, and commands stay on one line."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if isinstance(console.file, io.TextIOWrapper):  # a log's encoding may lack a user's letters
        console.file.reconfigure(errors="backslashreplace")
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def plain_table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


class ProgressBar:
    """Drawn on a terminal. With `in_logs`, a plain log gets a line for each tenth."""

    def __init__(self, console: Console, in_logs: bool = False) -> None:
        self.label, self._console, self._done, self._total = "", console, 0, 0
        self._in_log = in_logs and not console.is_terminal
        self._progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._progress.add_task("", total=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def start(self, total: int) -> None:
        self._total = total
        self._progress.update(self._task, total=total)
        self._progress.start()

    def advance(self) -> None:
        self._done += 1
        self._progress.update(self._task, advance=1, description=self.label)
        if self._in_log and 10 * self._done % self._total < 10:
            self._console.print(f"{self._done / self._total:4.0%} {self.label}")


class TerminalReport(ProgressBar):
    noun = "case"

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        self._began, self._failures = time.monotonic(), 0

    def begin(self, run: Run) -> None:
        versions, last_seed = run.versions, run.seed + run.repeat - 1
        seeds = f"seeds {run.seed} to {last_seed}" if run.repeat > 1 else f"seed {run.seed}"
        facts = [
            "the last failures, with their seeds" if "last-failed" in run.selection else seeds,
            "" if run.selection.keys() & {"case", "last-failed"} else f"{run.tier} tier",
            "shard {}/{}".format(*run.shard) if run.shard else "",
            f"{run.expected} {self.noun}{'s' * (run.expected != 1)}",
            using := describe_implementation(run),
            "any kernel " * bool(using) + "sanitized" if run.is_sanitized else "not sanitized",
        ]
        self._console.print(
            f"gpuops {versions['gpuops']} on {describe_devices(run)}, NVRTC {versions['nvrtc']}\n"
            + ", ".join(filter(None, facts)),
            style="bold",
        )
        self.start(run.expected)

    def add(self, result: CaseResult) -> None:
        self._failures += result.is_bad
        failures = f", {counted(self._failures, 'failure')} so far" if self._failures else ""
        self.label = f"{result.operator or result.id} {result.dtype}".strip() + failures
        is_long = time.monotonic() - self._began > _QUIET_SECONDS
        self._in_log = is_long and not self._console.is_terminal
        self.advance()

    def summarise(self, run: Run) -> None:
        self._console.print()
        self.show_results(run)
        if lines := summary_lines(run):
            self._console.print("\n".join(["", *lines]))
        counts = Counter(result.verdict for result in run.results)
        others = [(n, VERDICT_WORDS.get(verdict)) for verdict, n in counts.items()]
        rest = "".join(f", {n} {words}" for n, words in others if words)
        self._console.print(
            f"\n{counts['passed']} passed, {counts['failed']} failed{rest} "
            f"on {printable(', '.join(run.devices)) or 'no device'} in {run.seconds:.1f} s",
            style="bold green" if run.verdict == "passed" else "bold red",
        )

    def show_results(self, run: Run) -> None:
        self._console.print(_table(run.results), soft_wrap=False)
        self._show_failures(run)

    def _show_failures(self, run: Run) -> None:
        """Explains the first of each kind. Of the rest, it names the gravest first."""
        failures = [result for result in run.results if result.is_bad]
        first: dict[tuple[str, str, str], CaseResult] = {}
        for failure in failures:
            first.setdefault((failure.operator, failure.dtype, failure.cause), failure)
        shown = list(first.values())[:_FAILURES_EXPLAINED]
        for failure in shown:
            self._console.print(printable(f"\n{failure.heading}"), style="bold red")
            self._console.print(printable(failure.details))
        rest = [failure for failure in failures if failure not in shown]
        named = [failure for failure in rest if failure.verdict == "failed"]
        named.sort(key=lambda failure: failure.cause not in ("crash", "timeout", "fault"))
        del named[_FAILURES_NAMED:]
        lines = [f"also failed ({failure.cause}): {case_name(failure, run)}" for failure in named]
        if hidden := len(rest) - len(lines):
            lines.append(f"... and {counted(hidden, 'more case')}, counted in the table")
        if lines:
            self._console.print(printable("\n".join(["", *lines])))


def _table(results: Sequence[CaseResult]) -> Table:
    table = plain_table("operator", "dtypes", "cases", "result", "worst error")
    for operator, dtypes, row in _rows(results):
        counts = Counter(result.verdict for result in row if result.verdict != "passed")
        verdict = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        colour = "bold red" if any(result.is_bad for result in row) else "yellow"
        result = Text(verdict, colour) if verdict else Text("passed", "green")
        names = map(printable, (operator, group_names(dtypes)))
        table.add_row(*names, str(len(row)), result, printable(_worst(row)))
    return table


def _rows(results: Sequence[CaseResult]) -> Iterator[tuple[str, list[str], list[CaseResult]]]:
    """One for each operator and dtype, except that dtypes which passed alike share a row."""
    cells: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for result in results:
        cells[row_name(result), result.dtype].append(result)
    rows: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (operator, dtype), cell in cells.items():
        passed = all(result.verdict == "passed" for result in cell)
        rows[operator, _worst(cell) if passed else dtype].append(dtype)
    for (operator, _), dtypes in sorted(rows.items(), key=lambda row: row[0][0]):
        yield operator, dtypes, [result for dtype in dtypes for result in cells[operator, dtype]]


def _worst(results: Sequence[CaseResult]) -> str:
    """Blank where a case failed, since the figure from the others would flatter."""
    worst = max(results, key=lambda result: result.share_of_tolerance)
    all_passed = all(result.verdict == "passed" for result in results)
    if worst.error is None or worst.limit is None or not all_passed:
        return ""
    if not (worst.error or worst.limit):
        return "exact"
    if worst.unit:
        return f"{worst.error:g} {worst.unit}, tolerance {worst.limit:g}"
    return f"{worst.share_of_tolerance:.0%} of tolerance"
