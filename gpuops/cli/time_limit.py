"""Ends a command that runs for too long."""

import faulthandler
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from gpuops.errors import TimeLimit, UsageError

_GRACE_SECONDS, _STDERR = 5, 2


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeLimit inside. Native code that never returns, such as a wait for a hung GPU,
    hears no signal: then the stack is printed, and the process exits with status 1."""
    if not 0 <= seconds < 1e6:
        rule = "the timeout must be below a million seconds, or 0 for none"
        raise UsageError(f"{rule}, not {seconds}")

    def interrupt(*_: object) -> None:
        raise TimeLimit(f"It ran past the time limit of {seconds:g} s, and the rest is unchecked.")

    if not seconds:
        yield
        return
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=_STDERR)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGALRM, previous)
