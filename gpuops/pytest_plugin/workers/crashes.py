"""Diagnoses a worker crash, from its exit status and its faulthandler log."""

import contextlib
import signal
import subprocess
import time
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from gpuops.jobs.host import describe_exit, describe_timeout, oom_kills
from gpuops.pytest_plugin.workers.scheduler import Node
from gpuops.reporting.results import CaseResult

_MAX_FRAMES = 12  # of a dead worker's stack, whose far end is pytest's
_CALLERS = (
    "/gpuops/harness/run.py",
    "/gpuops/validation/runner.py",
    "/gpuops/checker/calling.py",
    "/_pytest/",
)


@dataclass
class Worker:
    crash_log: Path  # the faulthandler log, if the worker is on this machine
    device: str = ""
    is_retiring: bool = False  # it has reported its test, and ends because its GPU is unusable
    last_seen: float = field(default_factory=time.monotonic)
    kills_before: int = field(default_factory=oom_kills)


def diagnose_crash(result: CaseResult, node: Node, worker: Worker, timeout: float) -> None:
    status = _exit_status(node)
    result.device, result.seconds = worker.device, time.monotonic() - worker.last_seen
    try:
        log = worker.crash_log.read_text(errors="replace")
        timed_out = log.startswith("Timeout")
    except OSError:  # it was on another machine, and its clock started a little before ours
        log, timed_out = "", 0 < 0.9 * timeout <= result.seconds
    if timed_out:
        result.verdict, result.cause = "failed", "timeout"
        result.message = describe_timeout(timeout)
    elif status == -signal.SIGKILL and oom_kills() > worker.kills_before:
        result.verdict, result.cause = "blocked", "memory"
        result.message = "out of memory: Linux killed its worker"
    else:
        result.verdict, result.cause = "failed", "crash"
        ending = "the connection was lost" if status is None else describe_exit(status)
        result.message = f"its worker died: {ending}"
    if stack := _stack_in(log):
        result.message += "\n".join(["\nin these calls, the innermost first:", *stack])


def how_it_ended(node: Node) -> str:
    """Empty where that is not known."""
    status = _exit_status(node)
    return "" if status is None else describe_exit(status)


def _exit_status(node: Node) -> int | None:
    if process := process_of(node):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(timeout=2)
    return None


def process_of(node: Node) -> subprocess.Popen[bytes] | None:
    """execnet has no public way to it, and has it only for a worker that it started here."""
    process = getattr(getattr(node.gateway, "_io", None), "popen", None)
    return process if node.gateway.spec.popen else None


def _stack_in(log: str) -> list[str]:
    """The main thread's, which faulthandler writes last, down to where the test was called."""
    last = log.rpartition("(most recent call first):\n")[2].partition("\n\n")[0]
    frames = last.splitlines()[:_MAX_FRAMES]
    return list(takewhile(lambda frame: not any(path in frame for path in _CALLERS), frames))
