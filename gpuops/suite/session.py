"""Runs the suite through pytest, sealed off from the user's own pytest set-up."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import pytest

from gpuops.errors import DeviceError, GpuopsError
from gpuops.reporting.results import RESULT_PROPERTY, CaseResult
from gpuops.suite.rerun import COMMAND

_FOLDER = Path(__file__).parent


class Listener(Protocol):
    def start(self, total: int) -> None: ...

    def add(self, result: CaseResult) -> None: ...


class _Relay:
    """A pytest plugin that passes results on."""

    def __init__(self, listener: Listener, command: Sequence[str]) -> None:
        self._listener, self._command = listener, command
        self.unreported = 0
        self.error: BaseException | None = None

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[COMMAND] = self._command

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.unreported = len(session.items)
        if not self.error:
            self._listener.start(self.unreported)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        fields: Any = dict(report.user_properties).get(RESULT_PROPERTY)
        if fields and report.when == "call":
            self.unreported -= 1
            self._listener.add(CaseResult(**fields))

    def pytest_exception_interact(self, node: object, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo and call.when != "call":
            self.error = self.error or call.excinfo.value

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.error = excinfo.value
        return True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.error = self.error or excinfo.value


def run_suite(options: Sequence[str], command: Sequence[str], listener: Listener) -> None:
    """Takes `--gpuops-*` flags. Returns only if every case has reported its result."""
    relay = _Relay(listener, command)
    arguments = [
        str(_FOLDER / "test_operators.py"),
        *("-c", str(_FOLDER / "pytest.ini"), f"--rootdir={_FOLDER}", f"--confcutdir={_FOLDER}"),
        *("--disable-plugin-autoload", "-p", "gpuops.pytest_plugin", "--assert=plain"),
        *("-p", "no:terminal", "-p", "no:cacheprovider", "-p", "no:faulthandler", "--capture=no"),
        *options,
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.delenv("PYTEST_PLUGINS", raising=False)
        status = pytest.main(arguments, plugins=[relay])
    if isinstance(relay.error, GpuopsError | KeyboardInterrupt):
        raise relay.error
    if relay.unreported or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        cause = repr(relay.error) if relay.error else f"pytest's status is {status}"
        raise DeviceError(f"the suite did not run to its end: {cause}") from relay.error
