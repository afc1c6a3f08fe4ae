"""A folder in which every process of a run keeps its counts, so that not even a crash loses them.

A file holds one process's counts of one kernel: a line of JSON, and then the counters.
"""

import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuops.emulator.line_coverage.counts import KernelLines, SourceCounts
from gpuops.emulator.ptx.counters import CounterMap

_VARIABLE = "GPUOPS_COVERAGE_SPOOL"  # a folder for each run that encloses this process


def spool_folders() -> str:
    return os.environ.get(_VARIABLE, "")


@contextmanager
def spooling(counts: SourceCounts) -> Iterator[None]:
    """Adds the launches of this process, and of those that it starts, however the block ends."""
    outer = spool_folders()
    with tempfile.TemporaryDirectory(prefix="gpuops-", ignore_cleanup_errors=True) as folder:
        os.environ[_VARIABLE] = os.pathsep.join(filter(None, [folder, outer]))
        try:
            yield
        finally:
            os.environ.pop(_VARIABLE, None)
            os.environ.update({_VARIABLE: outer} if outer else {})
            for file in Path(folder).glob("*.counts"):
                head, _, counters = file.read_bytes().partition(b"\n")
                name, counter_map, unsaved = json.loads(head)
                lines = KernelLines(name, CounterMap(*counter_map), unsaved)
                counts.add(lines, np.frombuffer(counters, np.uint64).tolist())


class SpoolFile:
    """It is opened anew each time, since a program may close what it inherits."""

    def __init__(self, lines: KernelLines) -> None:
        self._lines = lines
        self._files: dict[tuple[int, str], tuple[Path, NDArray[np.uint64]]] = {}

    @cached_property
    def _head(self) -> bytes:
        return json.dumps(self._lines.in_users_files()).encode() + b"\n"

    def add(self, counters: NDArray[np.uint64]) -> None:
        for folder in filter(None, spool_folders().split(os.pathsep)):
            key = os.getpid(), folder  # a fork starts from nothing
            with suppress(FileNotFoundError):  # this process has outlived the run
                if key in self._files:
                    self._update(*self._files[key], counters)
                else:
                    self._files[key] = self._create(folder, counters), counters.copy()

    def _create(self, folder: str, counters: NDArray[np.uint64]) -> Path:
        partial = Path(folder, secrets.token_hex(8))
        partial.write_bytes(self._head + counters.tobytes())
        return partial.rename(partial.with_suffix(".counts"))

    def _update(self, path: Path, totals: NDArray[np.uint64], more: NDArray[np.uint64]) -> None:
        totals += more
        file = os.open(path, os.O_WRONLY)
        try:
            os.pwrite(file, totals.data, len(self._head))
        finally:
            os.close(file)
