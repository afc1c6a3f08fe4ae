"""The host of the workers: its memory, its cores, and how a process on it ended.

The controller sends this file's source to workers, so it imports only the standard library.
"""

import contextlib
import os
import re
import signal
from pathlib import Path

_BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def require_memory(size: int) -> None:
    """Linux promises more than it has, and kills the process minutes later when that shows."""
    kilobytes = _number("/proc/meminfo", r"MemTotal: +(\d+)")
    limits = [kilobytes and kilobytes * 1024, _number("/sys/fs/cgroup/memory.max", r"(\d+)")]
    room = min(filter(None, limits), default=size)
    if size > room:
        raise MemoryError(
            f"the case needs at least {size / 1e9:,.1f} GB, and the host has {room / 1e9:,.1f} GB"
        )


def oom_kills() -> int:
    """How many processes Linux has killed for lack of memory since it started."""
    return _number("/proc/vmstat", r"oom_kill (\d+)") or 0


def blas_thread_limits(workers: int) -> dict[str, str]:
    """Variables for a worker. None are given if the user has set any, as one overrides another."""
    if any(map(os.environ.get, _BLAS_VARIABLES)):
        return {}
    return dict.fromkeys(_BLAS_VARIABLES, str(max(len(os.sched_getaffinity(0)) // workers, 1)))


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"it exited with status {status}"
    return f"signal {-status} ({signal.strsignal(-status)})"


def describe_timeout(seconds: float) -> str:
    return f"it ran past the time limit of {seconds:g} s, and its worker was ended"


def _number(file: str, pattern: str) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(pattern, Path(file).read_text()):
            return int(found[1])
    return None
