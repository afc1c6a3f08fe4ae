"""The flags of `gpuops validate`, and of `gpuops report`, which reads its results."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpuops.cli.flags.shared import DeviceName, Load, Patterns

# Left as text, to be parsed where pytest's options and pyproject.toml's keys are.
TextFlag = str | None
TextFlags = list[str] | None


def _flag(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def validate(
    context: typer.Context,
    operator: Patterns = None,
    dtype: Annotated[TextFlags, _flag("NAME", "Only this dtype, or floats or integers.")] = None,
    case: Annotated[TextFlags, _flag("ID", "Only the cases with this id or glob.")] = None,
    tier: Annotated[TextFlag, _flag("NAME", "quick (default) or full.")] = None,
    seed: Annotated[TextFlag, _flag("N", "A whole number, or 'random'. Default: 0.")] = None,
    repeat: Annotated[TextFlag, _flag("N", "Run each case N times, with a new seed each.")] = None,
    shard: Annotated[TextFlag, _flag("I/N", "Run only the I-th of N parts.")] = None,
    last_failed: Annotated[
        bool, typer.Option("--last-failed", "--lf", help="Rerun the last failures.")
    ] = False,
    list_only: Annotated[bool, typer.Option("--list", help="Print the ids; run nothing.")] = False,
    load: Load = None,
    using: Annotated[
        TextFlag, _flag("FILE_OR_MODULE", "Run its functions in place of the operators' kernels.")
    ] = None,
    arrays: Annotated[TextFlag, _flag("NAME", "What they take: numpy, torch or cupy.")] = None,
    skip: Annotated[TextFlags, _flag("'GLOB: REASON'", "Skip these cases.")] = None,
    xfail: Annotated[TextFlags, _flag("'GLOB: REASON'", "These cases must fail.")] = None,
    device: DeviceName = None,
    workers: Annotated[
        TextFlag, _flag("N", "Processes to spread over the GPUs, or 'auto'.", "-n", "--workers")
    ] = None,
    timeout: Annotated[TextFlag, _flag("SECONDS", "For each case. Default: 300.")] = None,
    exitfirst: Annotated[
        bool, typer.Option("-x", "--exitfirst", help="Stop at the first failure.")
    ] = False,
    json: Annotated[TextFlag, _flag("FILE", "Write a JSON report.")] = None,
    junit: Annotated[TextFlag, _flag("FILE", "Write a JUnit report.")] = None,
    html: Annotated[TextFlag, _flag("FILE", "Write a report as one web page.")] = None,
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
        list[Path] | None, _flag("FILE", "Show what changed since this run. Repeat for shards.")
    ] = None,
    json: Annotated[Path | None, _flag("FILE", "Write the run as JSON.")] = None,
    junit: Annotated[Path | None, _flag("FILE", "Write JUnit XML.")] = None,
    html: Annotated[Path | None, _flag("FILE", "Write one web page.")] = None,
) -> None:
    """Merge the reports of shards, and compare one run with another."""
    from gpuops.cli.report import report

    raise typer.Exit(report(files, baseline or [], json, junit, html))
