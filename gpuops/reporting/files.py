"""A run's reports as files. docs/reports.md describes the formats."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from gpuops.documents import Format
from gpuops.errors import UsageError
from gpuops.files import save_file
from gpuops.reporting.junit import junit_xml
from gpuops.reporting.page import html_page
from gpuops.reporting.results import Run
from gpuops.reporting.sarif import sarif_log
from gpuops.reporting.stored_findings import with_findings_as_stored

Destination = str | os.PathLike[str] | None

# A result that lost its verdict must not take the default, which is "passed".
FORMAT = Format("gpuops-report", 1, required=("verdict", "results", "expected", "is_complete"))


def write_reports(
    run: Run,
    *,
    json: Destination = None,
    junit: Destination = None,
    html: Destination = None,
    sarif: Destination = None,
) -> None:
    """Raises UsageError for a file that cannot be written, once it has tried the others."""
    run = with_findings_as_stored(run)
    summary = {"verdict": run.verdict, "doubt": run.doubt}
    fields = {name: value for name, value in vars(run).items() if name != "results"}
    writers: list[tuple[Destination, Callable[[Path], None]]] = [
        (json, lambda path: FORMAT.write(path, summary | fields | {"results": run.results})),
        (junit, lambda path: save_file(path, junit_xml(run))),
        (html, lambda path: save_file(path, html_page(run))),
        (sarif, lambda path: save_file(path, sarif_log(run))),
    ]
    errors = []
    for destination, write in writers:
        try:
            if destination:
                write(Path(destination))
        except UsageError as error:
            errors.append(str(error))
    if errors:
        raise UsageError("; ".join(errors))


def void_reports(error: Exception, destinations: Mapping[str, Destination]) -> None:
    """For a run that is refused: an older run's report must not stand for it. None is created."""
    for kind, destination in destinations.items():
        with contextlib.suppress(OSError):
            if destination and Path(destination).is_file():
                try:
                    write_reports(Run(stopped_by=str(error)), **{kind: destination})
                except UsageError:  # emptying it takes no room, and no right to its folder
                    os.truncate(destination, 0)


def read_report(path: str | os.PathLike[str]) -> Run:
    """The run's verdict is worked out again from its results."""
    run = FORMAT.read(path, Run)
    if run.shard and not 1 <= run.shard[0] <= run.shard[1]:
        raise UsageError("cannot read {}: there is no shard {}/{}".format(path, *run.shard))
    return run
