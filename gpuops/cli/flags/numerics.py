"""The flags of `gpuops accuracy` and `gpuops crosscheck`, which measure numerical differences."""

from pathlib import Path
from typing import Annotated

import typer

from gpuops.cli.flags.shared import CaseTimeout, DeviceName, Load, Patterns, Seed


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

    status = accuracy(operators or [], dtype or [], exhaustive, plot, device, seed, load or [])
    raise typer.Exit(status)


def crosscheck(
    operators: Patterns = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this dtype, or floats or integers."),
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only the cases with this id or glob.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cuda or cuda:N. Default: cuda.")] = None,
    seed: Annotated[
        str | None, typer.Option(help="A whole number, or 'random'. Default: 0.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a record of the GPU's outputs.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare with a record. It needs no GPU.")
    ] = None,
    workers: Annotated[
        int, typer.Option("--workers", "-n", min=1, max=256, help="Processes to run in.")
    ] = 1,
    timeout: CaseTimeout = 60,
    load: Load = None,
) -> None:
    """Run the same kernels on a GPU and on the CPU device, and list what differs.

    Among the operators, `tensor-cores` stands for each matrix instruction alone.
    """
    from gpuops.cli.crosscheck import Workers, against_a_gpu, against_a_record
    from gpuops.jobs.crosscheck_cases import CaseFilter

    chosen = CaseFilter(operators or [], dtype or [], case or [], load or [])
    pool = Workers(workers, timeout)
    if not replay:
        raise typer.Exit(against_a_gpu(chosen, device or "cuda", seed or "0", save, pool))
    if device or seed or save:
        raise typer.BadParameter("it takes no --device, --seed or --save", param_hint="--replay")
    raise typer.Exit(against_a_record(chosen, replay, pool))
