"""The flags of `gpuops list`, `describe`, `infer` and `doctor`."""

from typing import Annotated

import typer

from gpuops.cli.flags.shared import DeviceName, Load, Patterns


def list_operators(operators: Patterns = None, load: Load = None) -> None:
    """List the operators, with their dtypes."""
    from gpuops.cli.catalog import list_operators

    list_operators(operators or [], load or [])


def describe(operator: str, load: Load = None) -> None:
    """Show an operator's inputs, attributes, data and tolerances."""
    from gpuops.cli.catalog import describe

    describe(operator, load or [])


def infer(
    operator: str,
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT... [ATTRIBUTE=VALUE]...",
            help="An input is DTYPE:EXTENTS[:FORMAT], such as float32:-1,64. -1 is an unknown "
            "extent, and float32:? an unknown rank. A constant is its numbers, such as 3,-1.",
            show_default=False,
        ),
    ],
    load: Load = None,
) -> None:
    """Show the dtypes and shapes of an operator's results."""
    from gpuops.cli.infer import infer

    infer(operator, arguments, load or [])


def doctor(device: DeviceName = None) -> None:
    """Show versions and the device, run one kernel, and say how to fix what is wrong."""
    from gpuops.cli.doctor import doctor

    raise typer.Exit(doctor(device))
