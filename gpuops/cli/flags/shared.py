"""The arguments and flags that several commands take."""

from typing import Annotated

import typer

from gpuops.devices.names import DEVICE_NAMES

Patterns = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OPERATOR_OR_GLOB]...", help="Default: all.", show_default=False),
]
DeviceName = Annotated[
    str | None,
    typer.Option("--device", help=f"{DEVICE_NAMES}. Default: GPUOPS_DEVICE, or else auto."),
]
Seed = Annotated[str, typer.Option(help="A whole number, or 'random'.")]
Load = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE_OR_FILE", help="Import this first, for the operators it registers."
    ),
]
CaseTimeout = Annotated[
    int, typer.Option(metavar="SECONDS", min=0, max=999_999, help="For each case; 0 for none.")
]
