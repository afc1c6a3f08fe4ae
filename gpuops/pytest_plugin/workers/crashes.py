"""Works out why a worker died."""

import contextlib
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from gpuops.jobs.host import kills_for_memory
from gpuops.pytest_plugin.workers.scheduler import Node
from gpuops.reporting.results import CaseResult

_MOST_LINES = 12  # of a dead worker's stack, whose far end is pytest's


@dataclass
class Worker:
    last_words: Path  # where faulthandler writes, if the worker is on this machine
    device: str = ""
    is_retiring: bool = False  # it has reported its test, and ends because its GPU is unusable
    last_heard: float = field(default_factory=time.monotonic)
    kills_before: int = field(default_factory=kills_for_memory)


def explain(result: CaseResult, node: Node, worker: Worker, limit: float) -> None:
    status = _exit_status(node)
    result.device, result.seconds = worker.device, time.monotonic() - worker.last_heard
    try:
        words = worker.last_words.read_text(errors="replace")
        is_late = words.startswith("Timeout")
    except OSError:  # it was on another machine, and its clock started a little before ours
        words, is_late = "", 0 < 0.9 * limit <= result.seconds
    if is_late:
        result.verdict, result.cause = "failed", "timeout"
        result.message = f"it ran past the time limit of {limit:g} s, and its worker was ended"
    elif status == -signal.SIGKILL and kills_for_memory() > worker.kills_before:
        result.verdict, result.cause = "blocked", "memory"
        result.message = "out of memory: Linux killed its worker"
    else:
        result.verdict, result.cause = "failed", "crash"
        result.message = f"its worker died: {_ending(status) or 'the connection was lost'}"
    if stack := _stack_in(words):
        result.message += "\n".join(["\nin these calls, the innermost first:", *stack])


def how_it_ended(node: Node) -> str:
    """Empty where that is not known."""
    return _ending(_exit_status(node))


def _exit_status(node: Node) -> int | None:
    """execnet has no public way to it, and has it only for a process that it started here."""
    popen = getattr(getattr(node.gateway, "_io", None), "popen", None)
    if popen and node.gateway.spec.popen:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return int(popen.wait(timeout=2))
    return None


def _ending(status: int | None) -> str:
    if status is None:
        return ""
    if status >= 0:
        return f"it exited with status {status}"
    return f"signal {-status} ({signal.strsignal(-status)})"


def _stack_in(words: str) -> list[str]:
    """The main thread's, which faulthandler writes last, down to where the test was called."""
    last = words.rpartition("(most recent call first):\n")[2].partition("\n\n")[0]
    lines = []
    for line in last.splitlines()[:_MOST_LINES]:
        if (
            "/gpuops/harness/run.py" in line
            or "/gpuops/validation/runner.py" in line
            or "/_pytest/" in line
        ):
            break
        lines.append(line)
    return lines
