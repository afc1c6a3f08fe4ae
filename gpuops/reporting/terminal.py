"""A run's progress and summary, for a terminal or a plain log."""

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
from gpuops.reporting.results import GATE, CaseResult

_FAILURES_SHOWN = 10
_LOG_WIDTH = 120


def plain_console(stderr: bool = False) -> Console:
    """Prints text as it is: no markup is read into it, and commands stay on one line."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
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
    def __init__(self, console: Console, heading: str) -> None:
        super().__init__(console)
        self.results: list[CaseResult] = []
        self._heading, self._began = heading, time.monotonic()

    def start(self, total: int) -> None:
        self._console.print(f"{self._heading}, {_count(total, 'case')}", style="bold")
        super().start(total)

    def add(self, result: CaseResult) -> None:
        self.results.append(result)
        self.label = f"{result.operator} {result.dtype}"
        self.advance()

    def summarise(self, device: str) -> None:
        self._console.print()
        self._console.print(self._table(), soft_wrap=False)
        self._show_failures()
        for gate in (each for each in self.results if each.id == GATE and each.verdict == "passed"):
            for line in gate.message.splitlines():
                self._console.print(f"note: {line}")
        counts = Counter(each.verdict for each in self.results)
        blocked = f", {counts['blocked']} could not run" if counts["blocked"] else ""
        self._console.print(
            f"\n{counts['passed']} passed, {counts['failed']} failed{blocked} "
            f"on {device} in {time.monotonic() - self._began:.1f} s",
            style="bold green" if set(counts) == {"passed"} else "bold red",
        )

    def _table(self) -> Table:
        table = plain_table("operator", "dtypes", "cases", "result", "worst error")
        for operator, dtypes, results in _rows(self.results):
            counts = Counter(each.verdict for each in results if each.verdict != "passed")
            verdict = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            result = Text(verdict, "bold red") if verdict else Text("passed", "green")
            table.add_row(operator, group_names(dtypes), str(len(results)), result, _worst(results))
        return table

    def _show_failures(self) -> None:
        failures = [each for each in self.results if each.verdict != "passed"]
        first: dict[tuple[str, str], CaseResult] = {}
        for failure in failures:
            first.setdefault((failure.operator, failure.dtype), failure)
        shown = list(first.values())[:_FAILURES_SHOWN]
        for failure in shown:
            heading, details = failure.describe().split("\n", 1)
            self._console.print(f"\n{heading}", style="bold red")
            self._console.print(details)
        if hidden := len(failures) - len(shown):
            self._console.print(f"\n... and {_count(hidden, 'more case')}, counted in the table")


def _rows(results: Sequence[CaseResult]) -> Iterator[tuple[str, list[str], list[CaseResult]]]:
    """One for each operator and dtype, except that dtypes which passed alike share a row."""
    cells: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for result in results:
        name = f"{result.operator}{'.grad' * result.is_gradient}" or f"({result.id})"
        cells[name, result.dtype].append(result)
    rows: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (operator, dtype), cell in cells.items():
        passed = all(each.verdict == "passed" for each in cell)
        rows[operator, _worst(cell) if passed else dtype].append(dtype)
    for (operator, _), dtypes in sorted(rows.items(), key=lambda row: row[0][0]):
        yield operator, dtypes, [each for dtype in dtypes for each in cells[operator, dtype]]


def _worst(results: Sequence[CaseResult]) -> str:
    """Blank where a case failed, since the figure from the others would flatter."""
    worst = max(results, key=lambda each: each.share_of_limit)
    if worst.error is None or any(each.verdict != "passed" for each in results):
        return ""
    if not (worst.error or worst.limit):
        return "exact"
    if worst.unit:
        return f"{worst.error:g} {worst.unit}, limit {worst.limit:g}"
    return f"{worst.share_of_limit:.0%} of its limit"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
