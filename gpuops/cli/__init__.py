"""The command line."""

import gc
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from gpuops import __version__
from gpuops.cli.flags import catalog, kernels, numerics, run, validate
from gpuops.cli.status import Status
from gpuops.errors import DeviceError, GpuopsError, TimeLimit, UsageError

_OBJECTS_PER_COLLECTION = 50_000  # imports and translation make many, and hardly any garbage

app = typer.Typer(
    help="Validate CUDA operators against NumPy references, with a GPU or without one.",
    epilog="Exit status: 0 passed, 1 a kernel is wrong, 2 bad usage, 3 it cannot run here.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _add(command: Callable[..., None], name: str | None = None, **parsing: bool) -> None:
    @wraps(command)
    def guarded(**flags: Any) -> None:
        try:
            command(**flags)
        except SystemExit as error:  # a command itself ends with typer.Exit
            if isinstance(error.__context__, BrokenPipeError):  # rich's way to end quietly
                raise
            message = f"your code called sys.exit({error.code!r}), so nothing passed"
            raise UsageError(message) from error

    app.command(name, context_settings=parsing)(guarded)


_add(validate.validate, ignore_unknown_options=True)
_add(validate.report)
_add(kernels.check, ignore_unknown_options=True, allow_extra_args=True)
_add(run.run, allow_interspersed_args=False)  # flags after the program are its own
_add(numerics.accuracy)
_add(kernels.bench)
_add(numerics.crosscheck)
_add(catalog.list_operators, "list")
_add(catalog.describe)
_add(catalog.infer, ignore_unknown_options=True)  # a constant such as -1,4 is no flag
_add(catalog.doctor)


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


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        app(prog_name="gpuops")
    except GpuopsError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Status.ENVIRONMENT if isinstance(error, DeviceError) else Status.USAGE)
    except MemoryError as error:
        print(f"error: out of memory: {error}".removesuffix(": "), file=sys.stderr)
        sys.exit(Status.ENVIRONMENT)
    except TimeLimit as limit:
        print(f"FAILED timeout\n  {limit}")
        sys.exit(Status.WRONG)
