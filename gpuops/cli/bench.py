"""`gpuops bench`: times kernels on a GPU, or counts their accesses without one."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from gpuops import __version__
from gpuops.bench import tables
from gpuops.bench.chart import MAX_CASES, write_chart
from gpuops.bench.measuring import count_case, time_case, time_host
from gpuops.bench.regressions import caveats, read_baseline, regressions
from gpuops.bench.results import FORMAT, Benchmark, Measurement
from gpuops.bench.targets import HOST_OPERATOR, has_host_targets, outcomes
from gpuops.bench.timing import Gpu
from gpuops.cli.bench_subjects import KernelFlags, choose_workloads
from gpuops.cli.catalog import load_users_modules
from gpuops.cli.status import Status, describe_run, report_uncompiled
from gpuops.cli.time_limit import time_limit
from gpuops.compiler.toolchain import toolchain
from gpuops.core.kernel import inspecting_for
from gpuops.devices.discovery import get_device
from gpuops.devices.protocol import Device
from gpuops.errors import CompileError, DeviceError, GpuopsError, TimeLimit, UsageError
from gpuops.files import check_writable
from gpuops.jobs.settings import parse_seed
from gpuops.reporting.plot import check_picture
from gpuops.reporting.terminal import ProgressBar, plain_console

_HOST_CASE = f"{HOST_OPERATOR}/float32/host"
_NOT_TIMED = "These are counts, not times: from the sm_{} build and the CPU device."


class Files(NamedTuple):
    json: Path | None
    plot: Path | None
    baseline: Path | None


def bench(
    subjects: Sequence[str],
    dtype_names: Sequence[str],
    shape_text: str | None,
    flags: KernelFlags,
    files: Files,
    by_line: bool,
    device_name: str | None,
    seed_text: str,
    modules: Sequence[str],
    timeout: int,
) -> Status:
    seed, device = parse_seed(seed_text), get_device(device_name)
    load_users_modules(modules)
    try:
        with inspecting_for(device):
            workloads = choose_workloads(subjects, dtype_names, shape_text, flags, device)
    except CompileError as error:
        return report_uncompiled(error)
    _check_files(files, len(workloads))

    gpu = open_gpu(device)
    run = Benchmark(
        "times" if gpu else "counts",
        device.description,
        {"gpuops": __version__, "nvrtc": toolchain().version, **(gpu.versions if gpu else {})},
        seed,
        [],
        datetime.now(UTC).isoformat(timespec="seconds"),
    )
    for workload in workloads if shape_text else ():
        workload.problem(run.kind)  # refuses a shape that is too large, or that does not fit
    names = [workload.name for workload in workloads]
    baseline = read_baseline(files.baseline, run, names) if files.baseline else None
    console, details = plain_console(), list[str]()
    console.print(describe_run(device), style="bold")
    if not gpu:
        console.print(_NOT_TIMED.format(device.capability))
    measuring = partial(_measuring, run, files.json, timeout)
    try:
        if gpu and has_host_targets([workload.name for workload in workloads if workload.family]):
            with measuring(_HOST_CASE):
                _time_host(run, device, gpu)
        with ProgressBar(console) as bar:
            bar.start(len(workloads))
            for workload in workloads:
                bar.label = workload.name
                with measuring(workload.name):
                    if gpu:
                        run.cases.append(time_case(workload, device, seed, gpu))
                    else:
                        case, counts = count_case(workload, device, seed)
                        run.cases.append(case)
                        if (by_line or flags.reference) and case.counts:
                            details += [f"\n{case.name}", *counts.by_line()]
                bar.advance()
        run.is_complete = True
    finally:  # an interrupted run keeps what it has measured
        try:
            _save(run, files.json)
        finally:
            _show(console, run, details)
    if files.plot:
        write_chart(files.plot, run)
    return _verdict(console, run, baseline)


def open_gpu(device: Device) -> Gpu | None:
    if device.is_cpu:
        return None
    from gpuops.bench.peers.gpu import CudaGpu
    from gpuops.devices.cuda import CudaDevice

    assert isinstance(device, CudaDevice)
    return CudaGpu(device)


@contextmanager
def _measuring(run: Benchmark, path: Path | None, timeout: int, name: str) -> Iterator[None]:
    """Saves first, and names the case, since a kernel that hangs takes the process with it."""
    under_way = Measurement(name, verdict="blocked", message="the run ended during this case")
    with suppress(UsageError):  # the last write reports it, after the findings
        _save(replace(run, cases=[*run.cases, under_way]), path)
    try:
        with time_limit(timeout):
            yield
    except TimeLimit:
        message = f"it ran past the time limit of {timeout} s"
        run.cases.append(Measurement(name, verdict="failed", message=message))


def _time_host(run: Benchmark, device: Device, gpu: Gpu) -> None:
    try:
        run.host = time_host(device, gpu)
    except GpuopsError as error:
        case = Measurement(_HOST_CASE, message=str(error))
        case.verdict = "blocked" if isinstance(error, DeviceError) else "failed"
        run.cases.append(case)


def _save(run: Benchmark, path: Path | None) -> None:
    run.targets = outcomes(run)
    if path and (run.cases or run.host):
        FORMAT.write(path, run)


def _check_files(files: Files, cases: int) -> None:
    check_writable([files.json, files.plot])
    if files.json and files.baseline and files.json.resolve() == files.baseline.resolve():
        raise UsageError(f"--json would replace the baseline {files.baseline}; give another name")
    if files.plot:
        check_picture(files.plot)
        if cases > MAX_CASES:
            raise UsageError(f"a plot holds {MAX_CASES} cases, not {cases}; choose fewer")


def _show(console: Console, run: Benchmark, details: Sequence[str]) -> None:
    for table in (tables.case_table(run), tables.host_table(run), tables.target_table(run)):
        if table.rows:
            console.print()
            console.print(table, soft_wrap=False)
    for line in details:
        console.print(line)
    if notes := [f"note: {note}" for note in tables.notes(run)]:
        console.print("", *notes, sep="\n")
    for case in (case for case in run.cases if case.verdict != "passed"):
        console.print(f"\n{case.verdict.upper()} {case.name}", style="bold red")
        console.print(textwrap.indent(case.message.rstrip(), "  "))


def _verdict(console: Console, run: Benchmark, baseline: Benchmark | None) -> Status:
    """A missed target fails nothing."""
    worse = regressions(run, baseline) if baseline else []
    if baseline:
        console.print("", *(f"note: {caveat}" for caveat in caveats(run, baseline)), sep="\n")
        for line in worse:
            console.print(f"REGRESSION {line}", style="bold red")
        if not worse:
            console.print("No case that was measured is worse than in the baseline.")
    verdicts = {case.verdict for case in run.cases}
    if worse or "failed" in verdicts:
        return Status.WRONG
    return Status.ENVIRONMENT if "blocked" in verdicts else Status.PASSED
