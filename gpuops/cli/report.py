"""`gpuops report`: merges shards, and compares a run with a baseline."""

import os
from collections.abc import Sequence
from pathlib import Path

from gpuops.errors import UsageError
from gpuops.files import check_writable
from gpuops.reporting.changes import show_changes
from gpuops.reporting.files import read_report, void_reports, write_reports
from gpuops.reporting.merging import ReportFile, merge
from gpuops.reporting.phrases import circumstances, printable
from gpuops.reporting.results import Run
from gpuops.reporting.terminal import TerminalReport, plain_console


def report(
    files: Sequence[Path],
    baseline: Sequence[Path],
    json: Path | None,
    junit: Path | None,
    html: Path | None,
    sarif: Path | None = None,
) -> int:
    reports = {"json": json, "junit": junit, "html": html, "sarif": sarif}
    outputs = list(filter(None, reports.values()))
    inputs = {os.path.realpath(path) for path in (*files, *baseline)}
    for output in outputs:
        if os.path.realpath(output) in inputs:
            raise UsageError(f"cannot write {output}: it is one of the reports to read")
    try:
        check_writable(outputs)
        run, before = _merged(files), _merged(baseline) if baseline else None
        write_reports(run, **reports)
    except UsageError as error:
        void_reports(error, reports)
        raise

    console = plain_console()
    facts = "; ".join(f"{name}: {value}" for name, value in circumstances(run).items())
    console.print(printable(facts), style="bold")
    TerminalReport(console).summarise(run)
    if before:
        show_changes(console, before, run)
    return run.exit_status


def _merged(files: Sequence[Path]) -> Run:
    return merge([ReportFile(str(path), read_report(path)) for path in files])
