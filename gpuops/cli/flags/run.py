"""The flags of `gpuops run`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _report(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def run(
    program: Annotated[str, typer.Argument(metavar="SCRIPT", show_default=False)],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="The program's own.")
    ] = None,
    is_module: Annotated[
        bool, typer.Option("-m", help="SCRIPT is the name of a module, as in python -m.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(help="cpu (default), cpu:sm_80, cpu:sm_89 or cpu:sm_90.")
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(metavar="'KERNEL:KIND: REASON'", help="Let one kernel's finding pass."),
    ] = None,
    json: Annotated[Path | None, _report("Write the run as JSON.")] = None,
    junit: Annotated[Path | None, _report("Write JUnit XML.")] = None,
    html: Annotated[Path | None, _report("Write one web page.")] = None,
    sarif: Annotated[Path | None, _report("Write the findings as SARIF.")] = None,
    coverage: Annotated[Path | None, _report("Write device code's line coverage as lcov.")] = None,
) -> None:
    """Run unchanged Triton, PyTorch or CuPy code on the CPU device, sanitized.

    The exit status is 1 if a kernel faulted. Otherwise it is the program's own, or 3 if that is 0
    and no kernel was launched.
    """
    from gpuops.cli.run import run_program

    reports = {"json": json, "junit": junit, "html": html, "sarif": sarif}
    command = program, arguments or [], is_module
    raise typer.Exit(run_program(*command, device, waive or [], reports, coverage))
