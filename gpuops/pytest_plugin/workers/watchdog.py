"""Ends a worker whose test runs past its time limit."""

import faulthandler
import time

from gpuops.jobs.names import id_of, is_suite_test
from gpuops.jobs.settings import CASE_TIMEOUT, Settings
from gpuops.reporting.results import GATE

_SLACK = 0.01  # of the limit


def time_limit(nodeid: str, settings: Settings) -> float:
    """0 for none. By default only cases have one. The gate never does, as it launches nothing."""
    if id_of(nodeid) == GATE:
        return 0
    if (own := settings.entry_of(id_of(nodeid)).get("timeout")) is not None:
        return float(own)
    if settings.timeout is None:
        return CASE_TIMEOUT if is_suite_test(nodeid) else 0
    return settings.timeout


class Watchdog:
    """faulthandler's thread needs no interpreter lock, so it ends native code too."""

    def __init__(self, crash_log: int) -> None:
        """faulthandler logs the stack to that file descriptor, on a timeout or a crash."""
        self._crash_log, self._deadline = crash_log, 0.0
        faulthandler.enable(crash_log, all_threads=False)

    def allow(self, seconds: float) -> None:
        """Each setting starts a thread, so one serves all the tests that start within its slack."""
        if not seconds:
            self.cancel()
        elif (now := time.monotonic()) + seconds > self._deadline:
            seconds *= 1 + _SLACK
            faulthandler.dump_traceback_later(seconds, exit=True, file=self._crash_log)
            self._deadline = now + seconds

    def cancel(self) -> None:
        if self._deadline:
            faulthandler.cancel_dump_traceback_later()
            self._deadline = 0
