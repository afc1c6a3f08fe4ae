"""The flags of `gpuops bench`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuops.cli.flags.shared import (
    Atol,
    CompilerOptions,
    DeviceName,
    DomainFlag,
    KernelFlag,
    Load,
    Macros,
    OutputInit,
    Rtol,
    Seed,
    Threads,
    Ulp,
)


def bench(
    subjects: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPERATOR_OR_GLOB]... | FILE.cu",
            help="Default: the operators that have targets.",
            show_default=False,
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Measure this dtype. For FILE.cu, as in check."),
    ] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="NxM", help="Of a full operand, in place of the usual.")
    ] = None,
    lines: Annotated[
        bool, typer.Option("--lines", help="Show counts by source line, as for FILE.cu.")
    ] = False,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the results.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them, as .png, .svg or .pdf.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail if worse than these saved results.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, max=999_999, help="For each case; 0 for none.")
    ] = 0,
    device: DeviceName = None,
    seed: Seed = "0",
    load: Load = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="For FILE.cu, as are the options below."),
    ] = None,
    kernel: KernelFlag = None,
    define: Macros = None,
    option: CompilerOptions = None,
    threads: Threads = 256,
    output_init: OutputInit = None,
    domain: DomainFlag = None,
    ulp: Ulp = None,
    rtol: Rtol = None,
    atol: Atol = None,
) -> None:
    """Validate, then time on a GPU. Without one, count accesses, conflicts and spills."""
    from gpuops.cli.bench import Files, bench
    from gpuops.cli.bench_subjects import KernelFlags

    options = (*(f"-D{macro}" for macro in define or []), *(option or []))
    flags = KernelFlags(reference, kernel, options, threads, output_init, domain, ulp, rtol, atol)
    files = Files(json, plot, baseline)
    status = bench(
        subjects or [], dtype or [], shape, flags, files, lines, device, seed, load or [], timeout
    )
    raise typer.Exit(status)
