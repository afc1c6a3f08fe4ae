"""`gpuops check FILE --reference ...`: checks a file's kernels in this process, as it prints."""

import shlex
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gpuops.cli.job import own_command, voiding_reports
from gpuops.cli.status import Status, describe_run
from gpuops.cli.time_limit import time_limit
from gpuops.core.kernel import Kernel, inspecting_for
from gpuops.devices.discovery import get_device
from gpuops.emulator.line_coverage.lcov import writing_lcov
from gpuops.emulator.options import sanitizer_warnings
from gpuops.errors import CompileError, DeviceError, NoSuchKernel, UsageError
from gpuops.files import check_writable
from gpuops.jobs.kernels.checking import KernelCheck
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.kernels.outcomes import record_report
from gpuops.jobs.names import kernel_id
from gpuops.jobs.outcomes import record_error
from gpuops.jobs.rerun import set_rerun
from gpuops.jobs.selection import load_operators
from gpuops.jobs.settings import REPORTS, parse_seed, parse_timeout
from gpuops.jobs.versions import versions_for
from gpuops.reporting.files import write_reports
from gpuops.reporting.results import CaseResult, Run, fingerprint
from gpuops.reporting.terminal import plain_console

_STYLES = {"FAILED": "bold red", "WARNING": "bold yellow", "ACCEPTED": "bold"}


def check_file(entry: KernelEntry, flags: Mapping[str, Any]) -> Status:
    """No setting of a project's has a say, so the command means the same in any folder."""
    reports = {key: flags[key] for key in REPORTS if key in flags}
    with voiding_reports(flags, is_a_job=False):
        check_writable(reports.values())
        write_reports(Run(), **reports)  # so that not even SIGKILL leaves an old green one
        checks = _FileChecks(entry, flags)
        device = get_device(flags.get("device")).name
        with writing_lcov(flags.get("coverage"), device, print, reports.values()):
            status = checks.check_all()
    write_reports(checks.finished_run(), **reports)
    return status


class _FileChecks:
    def __init__(self, entry: KernelEntry, flags: Mapping[str, Any]) -> None:
        self._entry, self._flags, self._began = entry, flags, time.monotonic()
        self._run = Run(
            seed=parse_seed(flags.get("seed", "0")),
            tier=flags.get("tier", "quick"),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        self._timeout = parse_timeout(flags.get("timeout", "0"))
        self._device, self._console = get_device(flags.get("device")), plain_console()

    def check_all(self) -> Status:
        statuses = []
        try:
            with time_limit(self._timeout), inspecting_for(self._device):
                if modules := self._flags.get("load"):
                    load_operators(modules, ".")
                check = KernelCheck(self._entry)
                kernels = list(filter(None, check.kernels))
                self._run.expected = len(kernels)
                for kernel in kernels:
                    statuses.append(self._check_one(check, kernel))
                    if self._run.results[-1].cause == "timeout":
                        break
        except NoSuchKernel:
            raise
        except CompileError as error:
            print(f"error: {error}", file=sys.stderr)
            self._run.expected, result = 1, self._new_result(self._entry.kernel)
            record_error(result, error)
            self._add(result, self._entry.kernel)
            return Status.WRONG
        if check.is_glob:
            passed = statuses.count(Status.PASSED)
            self._console.print(f"\n{passed} of {len(kernels)} kernels passed", style="bold")
        return Status.WRONG if Status.WRONG in statuses else max(statuses)

    def _check_one(self, check: KernelCheck, kernel: Kernel) -> Status:
        run, result, began = self._run, self._new_result(kernel.name), time.monotonic()
        try:
            heading, report = check.run(kernel, self._device, run.seed, run.tier)
        except (CompileError, DeviceError, UsageError) as error:
            if not check.is_glob:
                raise
            print(f"\nerror: {kernel.name}: {error}", file=sys.stderr)
            record_error(result, error)
            status = _status_of(error)
        else:
            self._console.print("" if run.results else describe_run(self._device), style="bold")
            self._console.print(f"{heading}\n", style="bold")
            for severity, line in report._lines():
                self._console.print(line, style=_STYLES.get(severity))
            record_report(result, report)
            status = Status.PASSED if report.ok else Status.WRONG
        result.seconds = round(time.monotonic() - began, 6)
        self._add(result, kernel.name if check.is_glob else self._entry.kernel)
        return status

    def _new_result(self, kernel: str | None) -> CaseResult:
        name = kernel or Path(self._entry.file or "").stem
        return CaseResult(kernel_id(name), name, "", seed=self._run.seed, device=self._device.name)

    def _add(self, result: CaseResult, kernel: str | None) -> None:
        run, entry = self._run, replace(self._entry, kernel=kernel, file=None, save=None)
        words = [*own_command(), "check", self._entry.file or "", *entry.flags()]
        words += [f"--load={module}" for module in self._flags.get("load", ())]
        words += [f"--tier={run.tier}"] * (run.tier != "quick")
        words += [f"--timeout={self._flags.get('timeout')}"] * (result.cause == "timeout")
        set_rerun(result, shlex.join([*words, f"--seed={run.seed}", f"--device={result.device}"]))
        run.results.append(result)

    def finished_run(self) -> Run:
        run, device = self._run, self._device
        warnings = sanitizer_warnings(device.name)
        return replace(
            run,
            devices={device.name: device.description},
            versions=versions_for(device),
            total=run.expected,
            fingerprint=fingerprint(result.id for result in run.results),
            is_sanitized=device.is_cpu and not warnings,
            seconds=round(time.monotonic() - self._began, 3),
            is_complete=len(run.results) == run.expected,
            warnings=warnings,
        )


def _status_of(error: Exception) -> Status:
    if isinstance(error, DeviceError):
        return Status.ENVIRONMENT
    return Status.USAGE if isinstance(error, UsageError) else Status.WRONG
