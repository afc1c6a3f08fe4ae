"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuops import __version__
from gpuops.cli.status import Status
from gpuops.errors import DeviceError, GpuopsError

app = typer.Typer(
    help="Validate CUDA operators against NumPy references, with a GPU or without one.",
    epilog="Exit status: 0 passed, 1 a kernel is wrong, 2 bad usage, 3 it cannot run here.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Patterns = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OPERATOR_OR_GLOB]...", help="Default: all.", show_default=False),
]
DeviceName = Annotated[
    str | None,
    typer.Option(
        "--device", help="auto, cpu, cuda or cuda:N. Default: GPUOPS_DEVICE, or else auto."
    ),
]
Seed = Annotated[str, typer.Option(help="A whole number, or 'random'.")]
Load = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE_OR_FILE", help="Import this first, for the operators it registers."
    ),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gpuops {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Holds the options that come before a command."""


@app.command()
def validate(
    operators: Patterns = None,
    device: DeviceName = None,
    tier: Annotated[str, typer.Option(help="quick or full.")] = "quick",
    seed: Seed = "0",
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run only this case.")
    ] = None,
    load: Load = None,
) -> None:
    """Run operators' kernels and compare them with their references."""
    from gpuops.cli.validate import validate

    raise typer.Exit(validate(operators or [], device, tier, seed, case or [], load or []))


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE.cu", show_default=False)],
    reference: Annotated[
        str, typer.Option(metavar="MODULE:FUNCTION", help="Such as numpy:add or mine.py:softmax.")
    ],
    kernel: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the file's only kernel.")
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Once, or for each pointer. Default: the kernel's types."
        ),
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="FLAG", help="For NVRTC: --option=--use_fast_math.")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=1024, help="In a block.")] = 256,
    inplace: Annotated[bool, typer.Option("--inplace", help="The output may be an input.")] = False,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Pointers are always aligned to 256 bytes.")
    ] = False,
    output_init: Annotated[
        float | None, typer.Option(help="The output starts as this, and accumulates.")
    ] = None,
    deterministic: Annotated[bool, typer.Option(help="Two runs give the same bits.")] = True,
    max_elements: Annotated[int | None, typer.Option(help="No input is larger.")] = None,
    domain: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="No input lies outside this.")
    ] = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="nan, infinity, subnormals, extremes or signed_zero."),
    ] = None,
    ulp: Annotated[float | None, typer.Option(help="A limit in place of the default.")] = None,
    rtol: Annotated[float | None, typer.Option(help="The same, as a share.")] = None,
    atol: Annotated[float | None, typer.Option(help="The same, as an amount.")] = None,
    mismatches: Annotated[float, typer.Option(help="The share that may be wrong.")] = 0,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save each finding's inputs here.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run only these saved inputs.")
    ] = None,
    tier: Annotated[str, typer.Option(help="full adds huge sizes on a GPU.")] = "quick",
    device: DeviceName = None,
    seed: Seed = "0",
) -> None:
    """Find the bugs in a kernel(inputs..., out, n) or a kernel(inputs..., out, rows, cols)."""
    from gpuops.cli.check import check_file

    options = [*(f"-D{each}" for each in define or []), *(option or [])]
    status = check_file(
        *(file, reference, kernel, options, dtype or [], threads, domain, device, seed),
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


@app.command()
def accuracy(
    operators: Patterns = None,
    dtype: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Measure only this dtype.")
    ] = None,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Try all 2^32 float32 values. It takes minutes.")
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw error against input, as .png, .svg or .pdf."),
    ] = None,
    device: DeviceName = None,
    seed: Seed = "0",
    load: Load = None,
) -> None:
    """Find the worst error in ULPs, and where it is."""
    from gpuops.cli.accuracy import accuracy

    raise typer.Exit(
        accuracy(operators or [], dtype or [], exhaustive, plot, device, seed, load or [])
    )


@app.command("list")
def list_operators(operators: Patterns = None, load: Load = None) -> None:
    """List the operators, with their dtypes."""
    from gpuops.cli.catalog import list_operators

    list_operators(operators or [], load or [])


@app.command()
def describe(operator: str, load: Load = None) -> None:
    """Show an operator's inputs, attributes, data and limits."""
    from gpuops.cli.catalog import describe

    describe(operator, load or [])


@app.command()
def doctor(device: DeviceName = None) -> None:
    """Show versions and the device, run one kernel, and say how to mend what is wrong."""
    from gpuops.cli.doctor import doctor

    raise typer.Exit(doctor(device))


def main() -> None:
    try:
        app(prog_name="gpuops")
    except GpuopsError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Status.ENVIRONMENT if isinstance(error, DeviceError) else Status.USAGE)
