"""What the host has for its workers: memory and cores."""

import contextlib
import os
import re
from pathlib import Path

_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def require_memory(size: int) -> None:
    """Linux promises more than it has, and kills the process minutes later when that shows."""
    kilobytes = _number("/proc/meminfo", r"MemTotal: +(\d+)")
    limits = [kilobytes and kilobytes * 1024, _number("/sys/fs/cgroup/memory.max", r"(\d+)")]
    room = min(filter(None, limits), default=size)
    if size > room:
        raise MemoryError(
            f"the case needs at least {size / 1e9:,.1f} GB, and the host has {room / 1e9:,.1f} GB"
        )


def kills_for_memory() -> int:
    """How many processes Linux has killed for lack of memory since it started."""
    return _number("/proc/vmstat", r"oom_kill (\d+)") or 0


def _number(file: str, pattern: str) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(pattern, Path(file).read_text()):
            return int(found[1])
    return None


def blas_thread_limits(workers: int) -> dict[str, str]:
    """Variables for a worker. None are given if the user has set any, as one overrides another."""
    if any(map(os.environ.get, _VARIABLES)):
        return {}
    return dict.fromkeys(_VARIABLES, str(max(len(os.sched_getaffinity(0)) // workers, 1)))
