"""The arguments and flags that several commands take."""

from typing import Annotated

import typer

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

# Of a kernel in a file.
KernelFlag = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: the file's only kernel.")
]
Macros = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
]
CompilerOptions = Annotated[
    list[str] | None, typer.Option(metavar="FLAG", help="For NVRTC: --option=--use_fast_math.")
]
Threads = Annotated[int, typer.Option(min=1, max=1024, help="In a block.")]
OutputInit = Annotated[
    float | None, typer.Option(help="The output starts as this, and accumulates.")
]
DomainFlag = Annotated[
    str | None, typer.Option(metavar="LOW,HIGH", help="No input lies outside this.")
]
Ulp = Annotated[float | None, typer.Option(help="A tolerance in place of the default.")]
Rtol = Annotated[float | None, typer.Option(help="The same, as a share.")]
Atol = Annotated[float | None, typer.Option(help="The same, as an amount.")]
