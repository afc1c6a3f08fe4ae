"""`gpuops check`: looks for bugs in the kernels of a file."""

import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from gpuops.checker.arguments import read_options
from gpuops.checker.check import run_check
from gpuops.checker.findings import Report
from gpuops.cli.kernel_file import find_reference, launcher_of, parse_domain, report_uncompiled
from gpuops.cli.signature_launcher import LaunchFlags
from gpuops.cli.status import Status, describe_run
from gpuops.cli.time_limit import time_limit
from gpuops.core.kernel import Kernel, inspect_source, inspecting_for, sibling, source_of
from gpuops.devices.discovery import get_device
from gpuops.errors import CompileError, DeviceError, UsageError, suggestion
from gpuops.jobs.settings import parse_seed
from gpuops.reporting.terminal import plain_console

_GLOB = re.compile(r"[^<(]*[*?]")  # a star among a kernel's parameters is a pointer's


class RunFlags(NamedTuple):
    device: str | None
    seed: str
    tier: str
    save: Path | None
    replay: Path | None
    timeout: float


def check_file(
    path: Path,
    reference_name: str,
    kernel_name: str | None,
    options: Sequence[str],
    dtype_names: Sequence[str],
    domain: str | None,
    flags: LaunchFlags,
    run: RunFlags,
    arrays: str | None = None,
    **arguments: Any,
) -> Status:
    seed, device, console = parse_seed(run.seed), get_device(run.device), plain_console()
    statuses = list[Status]()

    def check_one(kernel: Kernel) -> Report:
        launch, form = launcher_of(kernel, dtype_names, flags)
        asked = read_options(**form, **arguments, domain=bounds, from_shell=True)
        report = run_check(launch, reference, asked, device, seed, run.tier, run.save, run.replay)
        console.print("" if statuses else describe_run(device), style="bold")
        console.print(f"{kernel.name} in {path}: {launch}\n", style="bold")
        for line in str(report).splitlines():
            style = {"FAILED": "bold red", "WARNING": "bold yellow"}.get(line.partition(" ")[0])
            console.print(line, style=style)
        return report

    try:
        with time_limit(run.timeout), inspecting_for(device):
            bounds = domain and parse_domain(domain)
            reference = find_reference(reference_name, arrays)
            if not _GLOB.match(kernel_name or ""):
                report = check_one(Kernel.from_file(path, kernel_name, options))
                return Status.PASSED if report.ok else Status.WRONG
            kernels = _matching(path, kernel_name or "", options)
            for kernel in kernels:
                try:
                    report = check_one(kernel)
                except (CompileError, DeviceError, UsageError) as error:
                    print(f"\nerror: {kernel.name}: {error}", file=sys.stderr)
                    statuses.append(_status_of(error))
                    continue
                statuses.append(Status.PASSED if report.ok else Status.WRONG)
                if any(failure.kind == "timeout" for failure in report.failures):
                    break
    except CompileError as error:
        return report_uncompiled(error)
    console.print(
        f"\n{statuses.count(Status.PASSED)} of {len(kernels)} kernels passed", style="bold"
    )
    return Status.WRONG if Status.WRONG in statuses else max(statuses)


def _matching(path: Path, pattern: str, options: Sequence[str]) -> list[Kernel]:
    """A namespace may be left out."""
    unnamed = Kernel.from_file(path, "", options)
    names = inspect_source(source_of(unnamed)).kernels()
    spellings = {name: (name, re.sub(r"^(\w+::)+", "", name)) for name in names}
    chosen = [name for name in names if any(fnmatchcase(own, pattern) for own in spellings[name])]
    if not chosen:
        raise UsageError(f"no kernel of {path} matches {pattern!r}; {suggestion(pattern, names)}")
    return [sibling(unnamed, name) for name in chosen]


def _status_of(error: Exception) -> Status:
    if isinstance(error, DeviceError):
        return Status.ENVIRONMENT
    return Status.USAGE if isinstance(error, UsageError) else Status.WRONG
