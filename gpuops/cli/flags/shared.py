"""The arguments and flags that several commands take."""

from typing import Annotated, Any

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

# A job's flags are left as text, to be parsed where pytest's options and pyproject.toml's keys are.
TextFlag = str | None
TextFlags = list[str] | None


def text_flag(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Repeat = Annotated[TextFlag, text_flag("N", "Run each N times, with a new seed each time.")]
Shard = Annotated[TextFlag, text_flag("I/N", "Run only the I-th of N parts.")]
LastFailed = Annotated[bool, typer.Option("--last-failed", "--lf", help="Rerun the last failures.")]
ListOnly = Annotated[bool, typer.Option("--list", help="Print the ids; run nothing.")]
Skip = Annotated[TextFlags, text_flag("'GLOB: REASON'", "Skip those with these ids.")]
Xfail = Annotated[TextFlags, text_flag("'GLOB: REASON'", "Those with these ids must fail.")]
WorkerCount = Annotated[
    TextFlag, text_flag("N", "Processes to spread over the GPUs, or 'auto'.", "-n", "--workers")
]
ExitFirst = Annotated[bool, typer.Option("-x", "--exitfirst", help="Stop at the first failure.")]
JsonFile = Annotated[TextFlag, text_flag("FILE", "Write a JSON report.")]
JunitFile = Annotated[TextFlag, text_flag("FILE", "Write a JUnit report.")]
HtmlFile = Annotated[TextFlag, text_flag("FILE", "Write a report as one web page.")]
SarifFile = Annotated[TextFlag, text_flag("FILE", "Write the findings as SARIF.")]
CoverageFile = Annotated[TextFlag, text_flag("FILE", "Write device code's line coverage as lcov.")]
