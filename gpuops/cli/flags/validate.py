"""The flags of `gpuops validate`, and of `gpuops report`, which reads its results."""

from pathlib import Path
from typing import Annotated

import typer

from gpuops.cli.flags.shared import (
    CoverageFile,
    DeviceName,
    ExitFirst,
    HtmlFile,
    JsonFile,
    JunitFile,
    LastFailed,
    ListOnly,
    Load,
    Patterns,
    Repeat,
    SarifFile,
    Shard,
    Skip,
    TextFlag,
    TextFlags,
    WorkerCount,
    Xfail,
    text_flag,
)


def validate(
    context: typer.Context,
    operator: Patterns = None,
    dtype: Annotated[
        TextFlags, text_flag("NAME", "Only this dtype, or floats or integers.")
    ] = None,
    case: Annotated[TextFlags, text_flag("ID", "Only the cases with this id or glob.")] = None,
    tier: Annotated[TextFlag, text_flag("NAME", "quick (default) or full.")] = None,
    seed: Annotated[TextFlag, text_flag("N", "A whole number, or 'random'. Default: 0.")] = None,
    repeat: Repeat = None,
    shard: Shard = None,
    last_failed: LastFailed = False,
    list_only: ListOnly = False,
    load: Load = None,
    using: Annotated[
        TextFlag,
        text_flag("FILE_OR_MODULE", "Run its functions in place of the operators' kernels."),
    ] = None,
    arrays: Annotated[TextFlag, text_flag("NAME", "What they take: numpy, torch or cupy.")] = None,
    skip: Skip = None,
    xfail: Xfail = None,
    device: DeviceName = None,
    workers: WorkerCount = None,
    timeout: Annotated[TextFlag, text_flag("SECONDS", "For each case. Default: 300.")] = None,
    exitfirst: ExitFirst = False,
    json: JsonFile = None,
    junit: JunitFile = None,
    html: HtmlFile = None,
    sarif: SarifFile = None,
    coverage: CoverageFile = None,
) -> None:
    """Run operators' kernels and compare them with their references.

    Each flag but --list is also a key of [tool.gpuops] in pyproject.toml.
    """
    from gpuops.cli.validate import validate

    flags = dict(context.params)
    flags["list"], flags["last-failed"] = flags.pop("list_only"), flags.pop("last_failed")
    given = {name: value for name, value in flags.items() if value or value == ""}
    raise typer.Exit(validate(given))


def report(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="The JSON report of a run, or of each shard."),
    ],
    baseline: Annotated[
        list[Path] | None, text_flag("FILE", "Show what changed since this run. Repeat for shards.")
    ] = None,
    json: Annotated[Path | None, text_flag("FILE", "Write the run as JSON.")] = None,
    junit: Annotated[Path | None, text_flag("FILE", "Write JUnit XML.")] = None,
    html: Annotated[Path | None, text_flag("FILE", "Write one web page.")] = None,
    sarif: Annotated[Path | None, text_flag("FILE", "Write the findings as SARIF.")] = None,
) -> None:
    """Merge the reports of shards, and compare one run with another."""
    from gpuops.cli.report import report

    raise typer.Exit(report(files, baseline or [], json, junit, html, sarif))
