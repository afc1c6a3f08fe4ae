"""The reports of `gpuops run`."""

import shlex
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpuops.devices.protocol import Device
from gpuops.emulator.options import sanitizer_warnings
from gpuops.files import check_writable
from gpuops.frontends.journal import Journal
from gpuops.frontends.verdict import warnings_about
from gpuops.frontends.waivers import Waiver
from gpuops.jobs.versions import versions_for
from gpuops.reporting.files import write_reports
from gpuops.reporting.incidents import results_of_program
from gpuops.reporting.results import Run, fingerprint


class ProgramRecord:
    """It replaces old reports at once, so that not even SIGKILL leaves a green one behind."""

    def __init__(
        self, program: str, command: list[str], device: Device, reports: Mapping[str, Path | None]
    ) -> None:
        self._program, self._rerun, self._device = program, shlex.join(command), device.name
        self._reports, self._began = reports, time.monotonic()
        self._run = Run(
            devices={device.name: device.description},
            is_sanitized=not sanitizer_warnings(device.name),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            stopped_by="the program has not ended",
        )
        if any(reports.values()):
            check_writable(reports.values())
            self._run.versions = versions_for(device)
            write_reports(self._run, **reports)

    def finish(self, journal: Journal, waivers: Sequence[Waiver], status: int) -> None:
        run = self._run
        run.results = results_of_program(journal, self._program, status, self._rerun)
        for result in run.results:
            result.device = self._device
        run.expected = run.total = len(run.results)
        run.fingerprint = fingerprint(result.id for result in run.results)
        run.is_complete, run.stopped_by = True, ""
        run.warnings = warnings_about(journal, waivers)
        run.seconds = round(time.monotonic() - self._began, 3)
        write_reports(run, **self._reports)
