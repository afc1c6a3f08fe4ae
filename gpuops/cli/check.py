"""`gpuops check FILE`: looks for bugs in the kernels of a file."""

import sys
from typing import NamedTuple

from gpuops.checker.findings import Report
from gpuops.cli.status import Status, describe_run, report_uncompiled
from gpuops.cli.time_limit import time_limit
from gpuops.core.kernel import Kernel, inspecting_for
from gpuops.devices.discovery import get_device
from gpuops.errors import CompileError, DeviceError, UsageError
from gpuops.jobs.kernels.checking import KernelCheck
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.settings import parse_seed
from gpuops.reporting.terminal import plain_console


class RunFlags(NamedTuple):
    device: str | None
    seed: str
    tier: str
    timeout: float


def check_file(entry: KernelEntry, run: RunFlags) -> Status:
    seed, device, console = parse_seed(run.seed), get_device(run.device), plain_console()
    statuses = list[Status]()

    def check_one(kernel: Kernel | None) -> Report:
        heading, report = check.run(kernel, device, seed, run.tier)
        console.print("" if statuses else describe_run(device), style="bold")
        console.print(f"{heading}\n", style="bold")
        for line in str(report).splitlines():
            style = {"FAILED": "bold red", "WARNING": "bold yellow"}.get(line.partition(" ")[0])
            console.print(line, style=style)
        return report

    try:
        with time_limit(run.timeout), inspecting_for(device):
            check = KernelCheck(entry)
            kernels = check.kernels()
            if not check.is_glob:
                return Status.PASSED if check_one(kernels[0]).ok else Status.WRONG
            for kernel in filter(None, kernels):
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


def _status_of(error: Exception) -> Status:
    if isinstance(error, DeviceError):
        return Status.ENVIRONMENT
    return Status.USAGE if isinstance(error, UsageError) else Status.WRONG
