"""Spreads the blocks of a large launch over the host's cores."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from gpuops.emulator.dispatch import Numbers

_SHARES_PER_CORE = 8  # so that blocks of unequal length even out


class BlockRunner(Protocol):
    def run_blocks(self, numbers: Numbers) -> bool: ...
    def cancel(self) -> None: ...


Runner = TypeVar("Runner", bound=BlockRunner)


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def run_together(runners: Sequence[Runner], order: Numbers) -> Runner | None:
    """The runner of the earliest block that failed, which is the one that one core would find."""
    size = -(-len(order) // (_SHARES_PER_CORE * len(runners)))
    starts = iter(range(0, len(order), size))
    failures: dict[int, Runner] = {}
    is_over = False

    def work(runner: Runner) -> None:
        while not (failures or is_over) and (start := next(starts, None)) is not None:
            if not runner.run_blocks(order[start : start + size]):
                failures[start] = runner

    with ThreadPoolExecutor(len(runners)) as pool:
        try:
            list(pool.map(work, runners))
        except BaseException:  # only this thread hears Ctrl-C
            is_over = True
            for runner in runners:
                runner.cancel()
            raise
    return failures[min(failures)] if failures else None
