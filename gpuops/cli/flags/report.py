"""The flags of `gpuops report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="The JSON report of a run, or of each shard."),
    ],
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Show what changed since this run. Repeat for shards."),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the run as JSON.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one web page.")] = None,
) -> None:
    """Merge the reports of shards, and compare one run with another."""
    from gpuops.cli.report import report

    raise typer.Exit(report(files, baseline or [], json, junit, html))
