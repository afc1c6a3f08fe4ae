"""The flags of `gpuops check`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuops.cli.flags.shared import (
    Atol,
    CompilerOptions,
    DeviceName,
    DomainFlag,
    KernelFlag,
    Macros,
    OutputInit,
    Rtol,
    Seed,
    Threads,
    Ulp,
)


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE.cu", show_default=False)],
    reference: Annotated[
        str, typer.Option(metavar="MODULE:FUNCTION", help="Such as numpy:add or mine.py:softmax.")
    ],
    kernel: KernelFlag = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Once, or for each pointer. Default: the kernel's types."
        ),
    ] = None,
    define: Macros = None,
    option: CompilerOptions = None,
    threads: Threads = 256,
    inplace: Annotated[bool, typer.Option("--inplace", help="The output may be an input.")] = False,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Pointers are always aligned to 256 bytes.")
    ] = False,
    output_init: OutputInit = None,
    deterministic: Annotated[bool, typer.Option(help="Two runs give the same bits.")] = True,
    max_elements: Annotated[int | None, typer.Option(help="No input is larger.")] = None,
    domain: DomainFlag = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="nan, infinity, subnormals, extremes or signed_zero."),
    ] = None,
    ulp: Ulp = None,
    rtol: Rtol = None,
    atol: Atol = None,
    mismatches: Annotated[float, typer.Option(help="The share that may be wrong.")] = 0,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save each finding's inputs here.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run only these saved inputs.")
    ] = None,
    tier: Annotated[str, typer.Option(help="full adds huge sizes on a GPU.")] = "quick",
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Stop and fail after this long. 0 means never.")
    ] = 0,
    device: DeviceName = None,
    seed: Seed = "0",
) -> None:
    """Find the bugs in a kernel(inputs..., out, n) or a kernel(inputs..., out, rows, cols)."""
    from gpuops.cli.check import check_file

    options = [*(f"-D{macro}" for macro in define or []), *(option or [])]
    status = check_file(
        *(file, reference, kernel, options, dtype or [], threads, domain, device, seed, timeout),
        layouts="aligned" if aligned else "offset",
        inplace=inplace,
        output_init=output_init,
        deterministic=deterministic,
        max_elements=max_elements,
        waive=waive or [],
        ulp=ulp,
        rtol=rtol,
        atol=atol,
        mismatches=mismatches,
        save=save,
        replay=replay,
        tier=tier,
    )
    raise typer.Exit(status)
