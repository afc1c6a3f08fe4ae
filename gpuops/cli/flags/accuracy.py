"""The flags of `gpuops accuracy`."""

from pathlib import Path
from typing import Annotated

import typer

from gpuops.cli.flags.shared import DeviceName, Load, Patterns, Seed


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
