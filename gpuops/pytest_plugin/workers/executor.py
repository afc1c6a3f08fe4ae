"""A job's plugin in each process that runs tests: a worker, or else the only process."""

import gc
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from gpuops.errors import DeviceError, GpuopsError
from gpuops.files import lend_scratch_folder
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.names import blank_result, id_of, is_suite_test
from gpuops.jobs.outcomes import record_failure
from gpuops.jobs.shards import shard_of
from gpuops.jobs.skips import fail_for_passing
from gpuops.pytest_plugin.device import device_label, open_device
from gpuops.pytest_plugin.findings import findings_of
from gpuops.pytest_plugin.stash import DEVICE, RESULT, SEND, SETTINGS
from gpuops.pytest_plugin.summary import warnings_of
from gpuops.pytest_plugin.workers.transport import attach, pack, reason_of_skip
from gpuops.pytest_plugin.workers.watchdog import Watchdog, time_limit
from gpuops.reporting.results import CaseResult, fingerprint

_STDOUT, _STDERR = 1, 2
_NO_REASONS = ("", "unconditional skip", "<Skipped instance>")


class Executor:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._settings = config, config.stash[SETTINGS]
        self._watchdog: Watchdog | None = None

    def pytest_sessionstart(self) -> None:
        if not (given := getattr(self._config, "workerinput", None)):
            return
        if self._config.option.capture == "no":  # pytest-xdist throws a worker's stdout away
            os.dup2(_STDERR, _STDOUT)
        file = Path(given["gpuops_crash_log"])
        if file.parent.is_dir():
            self._watchdog = Watchdog(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600))
            lend_scratch_folder(file.parent)
        else:  # on another machine
            self._watchdog = Watchdog(os.dup(_STDERR))

    def pytest_exception_interact(self) -> None:
        """Here pytest's own plugin cancels faulthandler's timer, and the watchdog must know."""
        if self._watchdog:
            self._watchdog.cancel()

    def pytest_sessionfinish(self) -> None:
        self.pytest_exception_interact()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Cases and items live to the end, so the garbage collector need not look at them."""
        if not self._settings.command:
            return (yield)
        gc.disable()
        try:
            return (yield)
        finally:
            gc.freeze()
            gc.set_threshold(50_000)  # translation makes many objects, and hardly any garbage
            gc.enable()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        config, nodeids = self._config, [item.nodeid for item in items]
        facts = {"total": len(set(nodeids)), "fingerprint": fingerprint(map(id_of, nodeids))}
        config.stash[SEND](facts)
        if self._settings.shard:
            from gpuops.jobs.sources import entry_digests, source_digests

            entries = entry_digests(map(KernelEntry.unpacked, self._settings.kernels))
            config.stash[SEND]({"sources": source_digests(self._settings.modules) | entries})
            kept = shard_of(nodeids, *self._settings.shard)
            others = sorted(set(range(len(items))).difference(kept))
            config.hook.pytest_deselected(items=[items[position] for position in others])
            items[:] = [items[position] for position in kept]
        if self._settings.names_a_gpu and not config.option.collectonly:
            try:  # even if every test skips, or none asks for it
                open_device(config)
            except GpuopsError as error:
                config.stash[SEND]({"error": (isinstance(error, DeviceError), str(error))})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """`gpuops validate` has no fixtures and no other plugins, so one report a test will do."""
        if self._watchdog:
            self._watchdog.allow(time_limit(item.nodeid, self._settings))
        return run_in_one_report(item) if self._settings.command else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" or not report.passed:
            result = item.stash.get(RESULT, None) or blank_result(item.nodeid, self._settings.seed)
            if RESULT in item.stash:
                del item.stash[RESULT]
            uses_fixtures = "gpuops_device" in getattr(item, "fixturenames", ())
            if uses_fixtures and DEVICE in self._config.stash:
                result.device = device_label(self._config)
            _read_report(result, report, error := call.excinfo.value if call.excinfo else None)
            result.findings += findings_of(item, error)
            if uses_fixtures or is_suite_test(item.nodeid):
                _enforce_strict(result, report)
            result.warnings += warnings_of(report)
            result.seconds = round(report.duration, 6)
            attach(report, result)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_to_serializable(self, report: object) -> dict[str, Any] | None:
        if self._watchdog and isinstance(report, pytest.TestReport):  # only in a worker
            return pack(report) if is_suite_test(report.nodeid) else None
        return None


def run_in_one_report(item: pytest.Item) -> bool:
    """With no setup or teardown, which for most cases cost as much as the case does."""
    stops, hook = (KeyboardInterrupt, pytest.exit.Exception), item.config.hook
    call = pytest.CallInfo.from_call(item.runtest, "call", reraise=stops)
    hook.pytest_runtest_logreport(report=hook.pytest_runtest_makereport(item=item, call=call))
    return True


def _read_report(
    result: CaseResult, report: pytest.TestReport, error: BaseException | None
) -> None:
    """Adds what pytest made of the test, where a user's marks have a say."""
    if report.skipped and hasattr(report, "wasxfail"):
        if result.verdict != "blocked":
            result.verdict, result.reason = "xfailed", report.wasxfail.removeprefix("reason: ")
    elif report.skipped:
        result.verdict, result.reason = "skipped", reason_of_skip(report)
    elif report.failed and not result.is_bad:
        record_failure(result, error)
        result.message = report.longreprtext
        if result.message.startswith("[XPASS(strict)]"):
            result.cause = "unexpected pass"


def _enforce_strict(result: CaseResult, report: pytest.TestReport) -> None:
    if report.passed and hasattr(report, "wasxfail"):
        fail_for_passing(result, report.wasxfail)
    elif result.verdict in ("skipped", "xfailed") and result.reason.strip() in _NO_REASONS:
        result.verdict, result.cause = "failed", "exception"
        result.message = "a skip or an expected failure needs a reason"
    if result.is_bad and not report.failed:
        report.outcome, report.longrepr = "failed", result.message
        vars(report).pop("wasxfail", None)
