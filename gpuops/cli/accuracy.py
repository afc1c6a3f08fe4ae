"""`gpuops accuracy`: sweeps each operator's inputs for its worst error."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from gpuops.cli.catalog import load_users_modules
from gpuops.cli.status import Status, describe_run
from gpuops.devices.discovery import get_device
from gpuops.errors import DeviceError, UsageError, failure_text
from gpuops.jobs.selection import select_operators, supported_dtypes
from gpuops.jobs.settings import parse_seed
from gpuops.reporting.accuracy import accuracy_table
from gpuops.reporting.plot import check_plot, write_plot
from gpuops.reporting.terminal import ProgressBar, plain_console
from gpuops.validation.accuracy import AccuracySweep


def accuracy(
    patterns: Sequence[str],
    dtype_names: Sequence[str],
    exhaustive: bool,
    plot: Path | None,
    device_name: str | None,
    seed_text: str,
    modules: Sequence[str],
) -> Status:
    seed, device = parse_seed(seed_text), get_device(device_name)
    load_users_modules(modules)
    sweeps = _sweeps(patterns, dtype_names, exhaustive)
    if plot:
        check_plot(plot, sweeps)

    console, results, failures = plain_console(), [], {}
    console.print(f"{describe_run(device)}\nseed {seed}", style="bold")
    with ProgressBar(console, in_logs=exhaustive) as bar:
        bar.start(sum(map(len, sweeps)))
        for sweep in sweeps:
            bar.label = name = f"{sweep.operator.name} {sweep.dtype}"
            try:
                results.append(sweep.run(device, seed, bar.advance))
                failures[name] = results[-1].failure
            except DeviceError:
                raise
            except (Exception, SystemExit) as error:  # a user's code may raise anything
                failures[name] = failure_text(error)
    console.print()
    console.print(accuracy_table(results), soft_wrap=False)
    for name in filter(failures.get, failures):
        console.print(f"\nFAILED {name}", style="bold red")
        console.print(textwrap.indent(failures[name], "  "))
    if plot and results:
        write_plot(plot, results, describe_run(device))
    return Status.WRONG if any(failures.values()) else Status.PASSED


def _sweeps(
    patterns: Sequence[str], dtype_names: Sequence[str], exhaustive: bool
) -> list[AccuracySweep]:
    operators = select_operators(patterns)
    wanted = supported_dtypes(operators, dtype_names)
    sweeps = [
        AccuracySweep(operator, dtype, exhaustive)
        for operator in operators
        for dtype in operator.dtypes
        if not wanted or dtype in wanted
    ]
    if exhaustive and not any(sweep.is_exhaustive for sweep in sweeps):
        raise UsageError("--exhaustive needs an elementwise operator that takes every float32")
    return sweeps
