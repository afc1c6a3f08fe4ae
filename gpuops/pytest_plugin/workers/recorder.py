"""A job's plugin in the main process. It keeps the record of the run, and writes the reports."""

import contextlib
import signal
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NoReturn, Protocol

import pytest

from gpuops.errors import DeviceError, GpuopsError, UsageError
from gpuops.files import check_writable
from gpuops.jobs.last_failures import remember
from gpuops.jobs.names import is_suite_test
from gpuops.jobs.settings import Settings
from gpuops.pytest_plugin.stash import SETTINGS
from gpuops.pytest_plugin.workers.transport import attached, reason_of_skip
from gpuops.reporting.results import CaseResult, Run
from gpuops.reporting.summary import caveats, describe_devices, summary_lines
from gpuops.reporting.using import was_sanitized


class ProgressListener(Protocol):
    def begin(self, run: Run) -> None: ...

    def add(self, result: CaseResult) -> None: ...


class Terminated(KeyboardInterrupt):
    """By SIGTERM, which is how a CI system cancels a job."""


class Recorder:
    def __init__(self, config: pytest.Config, is_dry: bool) -> None:
        """A dry run only collects, so it leaves reports alone."""
        self._config, self._settings, self._is_dry = config, config.stash[SETTINGS], is_dry
        self.run, self._began = _new_run(self._settings), time.monotonic()
        self.listener: ProgressListener | None = None
        self.error: BaseException | None = None  # the first that kept the run from its end
        self.results: dict[str, CaseResult | None] = {}  # by pytest's id, as they were collected
        self._versions = defaultdict[str, set[str]](set)  # workers' machines may differ

    def receive(self, facts: dict[str, Any]) -> None:
        """A worker's facts arrive on another thread, but before the event that needs them."""
        run = self.run
        run.devices = dict(sorted((run.devices | facts.get("devices", {})).items()))
        run.warnings = list(dict.fromkeys([*run.warnings, *facts.get("warnings", ())]))
        for name, version in facts.get("versions", {}).items():
            self._versions[name].add(version)
            run.versions[name] = ", ".join(sorted(self._versions[name]))
        if "total" in facts:
            run.total, run.fingerprint = facts["total"], facts["fingerprint"]
        run.sources = facts.get("sources", run.sources)
        run.is_sanitized = facts.get("is_sanitized", run.is_sanitized)
        if "error" in facts:
            is_environment, message = facts["error"]
            self._record_error((DeviceError if is_environment else UsageError)(message))

    def stop(self, error: GpuopsError) -> NoReturn:
        self._record_error(error)
        if isinstance(error, DeviceError) or self._settings.command:
            pytest.exit(str(error), returncode=pytest.ExitCode.TESTS_FAILED)
        raise pytest.UsageError(str(error))

    def stop_on_error(self) -> None:
        if isinstance(self.error, GpuopsError):
            self.stop(self.error)

    def begin(self, nodeids: Sequence[str]) -> None:
        self.stop_on_error()
        if (shard := self._settings.shard) and self.run.total and not nodeids:
            message = "the shard {}/{} is empty, since the run has only {} test(s)"
            self.stop(UsageError(message.format(*shard, self.run.total)))
        self.results = dict.fromkeys(nodeids)
        self.run.expected = len(self.results)
        if not self._is_dry:
            try:
                self._write()
            except UsageError as error:
                self.stop(error)
            if self.listener:
                self.listener.begin(self.run)

    def open(self) -> None:
        """Replaces old reports at once, so that not even SIGKILL leaves a green one behind."""
        if self._is_dry:
            return
        try:
            check_writable(self._settings.reports.values())
            self._write()
        except UsageError as error:
            from gpuops.reporting.files import void_reports

            void_reports(error, self._settings.reports)
            self._is_dry, self.error = True, error
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            with contextlib.suppress(ValueError):  # only the main thread may
                signal.signal(signal.SIGTERM, _terminate)
                self._config.add_cleanup(_restore_sigterm)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self.stop_on_error()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """With workers, the scheduler calls `begin`."""
        self.begin([item.nodeid for item in session.items])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            why = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E").strip()
            self.run.stopped_by = f"cannot collect {report.nodeid}: {why}"
        elif report.skipped:  # as by `importorskip`, and then its tests are not even counted
            warning = f"all of {report.nodeid} is skipped: {reason_of_skip(report)}"
            self.receive({"warnings": [warning]})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A test can have several reports, and then its first bad one counts."""
        result, earlier = attached(report), self.results.get(report.nodeid)
        is_final = report.passed or report.failed or report.skipped  # and no plugin's "rerun"
        if result and is_final and not (earlier and earlier.is_bad):
            self.results[report.nodeid] = result
            if self.listener and not earlier:
                self.listener.add(result)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type in (KeyboardInterrupt, Terminated):
            why = "SIGTERM" if excinfo.type is Terminated else "interrupted"
            self._record_error(excinfo.value, why)
        else:  # pytest and pytest-xdist stop a run that way too
            self.run.stopped_by = self.run.stopped_by or str(excinfo.value)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool | None:
        last_line = str(excinfo.value).strip().rpartition("\n")[2]
        self._record_error(excinfo.value, f"an internal error ({excinfo.typename}: {last_line})")
        return True if self._settings.command else None

    @pytest.hookimpl(tryfirst=True)  # workers can take seconds to end
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_dry:
            return
        run = self.run
        run.results = list(filter(None, self.results.values()))
        run.stated_warnings = list(run.warnings)
        self.receive({"warnings": caveats(run.results, run.selection)})
        run.is_sanitized = was_sanitized(run)
        if session.exitstatus and not any(result.is_bad for result in run.results):
            run.stopped_by = run.stopped_by or f"pytest's status is {int(session.exitstatus)}"
        if len(run.results) < run.expected:
            run.stopped_by = run.stopped_by or str(session.shouldfail or "")
        run.is_complete = len(run.results) == run.expected and not run.stopped_by
        cases = (result for nodeid, result in self.results.items() if is_suite_test(nodeid))
        remember(self._settings, filter(None, cases))
        try:
            self._write()
        except UsageError as error:
            self._record_error(error)
        if (self.error or run.exit_status) and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.run.devices:
            seed = self._settings.seed
            terminalreporter.write_line(f"gpuops: ran on {describe_devices(self.run)}, seed {seed}")
        if self.results and not self._is_dry:
            for line in summary_lines(self.run):
                terminalreporter.write_line(f"gpuops: {line}")

    def _record_error(self, error: BaseException, why: str = "") -> None:
        if not self.error:
            self.error, self.run.stopped_by = error, why or str(error)
            self.run.is_complete = False

    def _write(self) -> None:
        self.run.seconds = round(time.monotonic() - self._began, 3)
        if any(self._settings.reports.values()):
            from gpuops.reporting.files import write_reports

            write_reports(self.run, **self._settings.reports)


def _new_run(settings: Settings) -> Run:
    chosen = {"operator": settings.operator, "dtype": settings.dtype, "case": settings.case}
    chosen["last-failed"] = ("true",) * settings.last_failed
    if settings.using:
        chosen |= {"using": (settings.using,), "arrays": (settings.array_library,)}
    return Run(
        seed=settings.seed,
        repeat=settings.repeat,
        tier=settings.tier,
        selection={name: list(values) for name, values in chosen.items() if values},
        shard=settings.shard,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _restore_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
