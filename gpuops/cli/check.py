"""`gpuops check`: looks for bugs in a kernel in a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpuops.checker.check import check
from gpuops.cli.kernel_file import PlainLauncher, find_reference, parse_domain, report_uncompiled
from gpuops.cli.status import Status, describe_run
from gpuops.cli.time_limit import time_limit
from gpuops.core.kernel import Kernel
from gpuops.devices.discovery import get_device
from gpuops.errors import CompileError
from gpuops.jobs.settings import parse_seed
from gpuops.reporting.terminal import plain_console


def check_file(
    path: Path,
    reference_name: str,
    kernel_name: str | None,
    options: Sequence[str],
    dtype_names: Sequence[str],
    threads: int,
    domain: str | None,
    device_name: str | None,
    seed_text: str,
    timeout: float,
    **check_options: Any,
) -> Status:
    seed, device = parse_seed(seed_text), get_device(device_name)
    try:
        with time_limit(timeout):
            bounds, reference = domain and parse_domain(domain), find_reference(reference_name)
            kernel = Kernel.from_file(path, kernel_name, options)
            launch = PlainLauncher(kernel, dtype_names, threads)
            inputs, outputs, shapes = launch.inputs, launch.outputs, launch.shapes
            check_options |= {"output": outputs, "domain": bounds, "device": device, "seed": seed}
            report = check(launch, reference, inputs, shapes, **check_options)
    except CompileError as error:
        return report_uncompiled(error)

    console = plain_console()
    console.print(describe_run(device), style="bold")
    signature = f"{', '.join(map(str, inputs))} -> {', '.join(map(str, outputs))}"
    console.print(f"{kernel.name} in {path}: {signature}, {shapes}\n", style="bold")
    for line in str(report).splitlines():
        style = {"FAILED": "bold red", "WARNING": "bold yellow"}.get(line.partition(" ")[0])
        console.print(line, style=style)
    return Status.PASSED if report.ok else Status.WRONG
