"""What the caller asks of the launches inside a `with` block, and what it learns of them."""

import ctypes
import math
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gpuops.ambient import Ambient
from gpuops.compiler.program import Source
from gpuops.emulator.monitor import LaunchMonitor
from gpuops.emulator.ptx.syntax import Module
from gpuops.emulator.schedules import IN_ORDER
from gpuops.emulator.schedules import Schedule as Schedule
from gpuops.emulator.targets import CPU_TARGETS
from gpuops.errors import CompileError, GpuopsError, UsageError

_DEFAULT_LOOP_LIMIT = 1 << 26

Extents = tuple[int, int, int]  # of a grid or a block
Pass = Callable[[Module, Source], None]  # changes the syntax tree of that source's PTX
AccessListener = Callable[[Source, str, list[Any]], None]  # takes a kernel and its accesses


class OutOfBudget(GpuopsError, RuntimeError):
    """A sampled launch was stopped for its cost. It says nothing about the kernel."""


class Sample(NamedTuple):
    """Only the blocks whose linear numbers `choose(block_count)` gives run.

    Races are checked, and undefined values are not, since the other blocks wrote nothing.
    A launch raises OutOfBudget after `max_loops` loop iterations, or about 400 MB of pages.
    """

    choose: Callable[[int], Iterable[int]]
    max_loops: int


@dataclass
class LaunchLog:
    """What the device remembers, whatever the caller does with its exceptions."""

    launches: int = 0  # on the CPU device; CuPy code launches on a GPU unseen
    threads: int = 0
    loops: int = 0  # iterations, of all threads together
    crowding: float = 0  # the largest share of the target's room that waiting blocks have held
    longest_wait: int = 0  # rounds of all waiting blocks, in which none started or ended
    # The first that stopped a running kernel. A refused launch ran nothing, and leaves none.
    error: GpuopsError | None = None

    def note(self, error: GpuopsError) -> None:
        self.error = self.error or error


@dataclass
class PrintBudget:
    """What `printf` may still write. By default, as much as CUDA's buffer holds."""

    characters: int = 1 << 20
    lines: float = math.inf

    @classmethod
    def screenful(cls) -> "PrintBudget":
        return cls(characters=4000, lines=30)


@dataclass(frozen=True)
class LaunchOptions:
    """A GPU heeds only the log."""

    sanitize: bool = False  # racecheck and initcheck; memcheck and synccheck are always on
    assemble: bool = False  # refuse what ptxas would, and a block with too many registers
    trusts_relaxed_reads: bool = False  # seeing a flag orders as acquiring it does
    excused: tuple[Hashable, ...] = ()  # the causes of races and uninitialised reads that pass
    sample: Sample | None = None
    schedule: Schedule = IN_ORDER
    patience: float = math.inf  # past so long a wait, as the log counts it, a launch is endless
    passes: tuple[Pass, ...] = ()
    moves: ctypes.Structure | None = None  # a `Moves`: approximate results get their error
    listener: AccessListener | None = None  # gets what probes record; nothing is sanitized
    printing: PrintBudget | None = None  # for all launches together, or else each has its own
    line_hits: dict[Any, Any] | None = None  # a `LineHits`, which gets each kernel's counters
    log: LaunchLog | None = None
    monitor: LaunchMonitor | None = None  # the session's

    @property
    def judge(self) -> LaunchMonitor | None:
        """A guarded run judges its own faults, so a session only counts its launches."""
        return None if self.log else self.monitor

    @property
    def is_sanitized(self) -> bool:
        return self.sanitize and os.environ.get("GPUOPS_SANITIZER") != "0"

    @property
    def loop_limit(self) -> int:
        text = os.environ.get("GPUOPS_LOOP_LIMIT") or str(_DEFAULT_LOOP_LIMIT)
        if not (text.isdecimal() and 0 < int(text) < 1 << 64):
            raise UsageError(f"GPUOPS_LOOP_LIMIT must be a positive whole number, not {text!r}")
        return int(text)


_options = Ambient("launch options", LaunchOptions())
current_options = _options.get


def launching(**changes: Any) -> AbstractContextManager[None]:
    """Takes fields of `LaunchOptions`. The others stay as they are outside."""
    return _options.set(replace(_options.get(), **changes))


@contextmanager
def monitored(kernel: str) -> Iterator[None]:
    """Tells the session of an error that stops or refuses a launch of this kernel."""
    try:
        yield
    except GpuopsError as error:
        if (judge := current_options().judge) and not isinstance(error, CompileError):
            judge.note_error(kernel, error)
        raise


def sanitizing(enabled: bool = True) -> AbstractContextManager[None]:
    return launching(sanitize=enabled)


def sanitizer_warnings(device: str) -> list[str]:
    if device in CPU_TARGETS and not LaunchOptions(sanitize=True).is_sanitized:
        return ["GPUOPS_SANITIZER=0 turned the sanitizer off: races and uninitialised reads pass"]
    return []
