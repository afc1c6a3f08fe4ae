"""`--gpuops-emulate`: the run is a session, and a fault fails the test in which it happened."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest

from gpuops.frontends.processes import covering_children, inherited_session, is_our_file
from gpuops.frontends.session import emulating_device, incident_of
from gpuops.frontends.verdict import describe_incidents, exit_status, heading, summary
from gpuops.frontends.waivers import Waiver
from gpuops.jobs.settings import Settings
from gpuops.pytest_plugin.dry import is_dry
from gpuops.pytest_plugin.findings import note_findings
from gpuops.reporting.incidents import records_of_incidents
from gpuops.reporting.phrases import printable


class Emulation:
    """A worker of pytest-xdist has its own. It writes to its controller's journal too."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        device, stack = emulating_device(settings.device, is_chosen=True), ExitStack()
        config.add_cleanup(stack.close)
        self._config, self._waivers = config, [Waiver(*fields) for fields in settings.waive]
        self._journal = stack.enter_context(covering_children(device, self._waivers))
        self._session = inherited_session()
        stack.enter_context(self._session.active())

    def pytest_report_header(self) -> list[str]:
        return heading(self._session.device)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._journal.read_on()  # what came before, as in collection, fails only the run
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A skip or an xfail excuses no fault, since it was written for some other failure."""
        raised = call.excinfo and incident_of(call.excinfo.value)
        if call.excinfo and raised:
            frames = call.excinfo.traceback
            call.excinfo.traceback = frames.filter(lambda entry: not is_our_file(entry.path))
        report = yield
        note_findings(item, records_of_incidents(incidents := self._journal.read_on()))
        new = [incident for incident in incidents if not incident.waiver]
        if report.failed:
            new = [incident for incident in new if incident != raised]
        text = "\n".join(describe_incidents(new, with_tests=False)).removeprefix("FAILED ")
        if new and report.failed:
            report.sections.append(("gpuops", text))
        elif new:
            vars(report).pop("wasxfail", None)
            report.outcome, report.longrepr = "failed", text
        return report

    @property
    def _has_a_verdict(self) -> bool:
        return not (hasattr(self._config, "workerinput") or is_dry(self._config))

    def _judge(self, session: pytest.Session) -> int:
        self._journal.read_on()
        status = exit_status(self._journal, 0) * self._has_a_verdict
        session.exitstatus = session.exitstatus or status
        return status

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """The outermost wrapper, so that it has the last word, in the terminal too."""
        self._judge(session)  # a job writes its reports within, and they must not be green
        yield
        if not self._has_a_verdict:
            return
        status = self._judge(session)
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            *lines, verdict = "\n".join(summary(self._journal, self._waivers)).split("\n")
            for line in lines:
                terminal.write_line(printable(line))
            terminal.write_line(verdict, bold=True, red=bool(status), green=not status)
