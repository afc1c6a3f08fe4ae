"""`--gpuops-coverage FILE`, in the main process. Its workers inherit the spool."""

from contextlib import ExitStack

import pytest

from gpuops.emulator.line_coverage.lcov import writing_lcov
from gpuops.errors import UsageError
from gpuops.jobs.settings import Settings


class LcovWriter:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._stack, self._said = ExitStack(), list[str]()
        config.add_cleanup(self._stack.close)
        reports = settings.reports.values()
        writing = writing_lcov(settings.coverage, settings.device, self._said.append, reports)
        try:
            self._stack.enter_context(writing)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            self._stack.close()
        except UsageError as error:
            self._said.append(f"error: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._said:
            terminalreporter.write_line(f"gpuops: {line}")
