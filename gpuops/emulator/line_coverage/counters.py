"""The counters of a loaded kernel."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuops.compiler.source import Source
from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.launch import Execution
from gpuops.emulator.line_coverage.counts import KernelLines
from gpuops.emulator.line_coverage.sources import SourceFinder
from gpuops.emulator.line_coverage.spool import SpoolFile, spool_folders
from gpuops.emulator.native.ir import BOOL, U64
from gpuops.emulator.options import LaunchOptions
from gpuops.emulator.ptx.counters import CounterMap
from gpuops.emulator.sanitizer.state import SanitizerState


@lowers("count")
def add_to_counter(ctx: LoweringContext) -> None:
    """`count n` adds 1 to counter n, and `count n, p` to counter n + p."""
    counter = ctx.target.launch.pointer("counters").offset(8 * int(ctx.operands[0]))
    if ctx.operands[1:]:
        counter = counter.offset(ctx.read(1, BOOL).to(U64) << 3)
    counter.store(counter.load(U64) + 1)


def counts_lines(options: LaunchOptions) -> bool:
    """A launch whose PTX is changed on request repeats one that was counted."""
    return bool(options.line_hits is not None or spool_folders()) and not options.passes


class KernelCounters:
    def __init__(self, name: str, source: Source, counter_map: CounterMap) -> None:
        self.lines = _in_files(name, SourceFinder(source), counter_map)
        self._spooled = SpoolFile(self.lines)

    def note_run(self, execution: Execution) -> None:
        """A launch may be undone and run again. A replay with poison goes where no input does."""
        launch = execution.launch
        if not (isinstance(launch, SanitizerState) and launch.poison_count):
            self._latest = execution.counters

    def hand_in(self, options: LaunchOptions) -> None:
        self._spooled.add(self._latest)
        if (hits := options.line_hits) is not None:
            hits[self] = hits.get(self, 0) + self._latest


LineHits = dict[KernelCounters, NDArray[np.uint64]]


def counters_of(name: str, source: Source, counter_map: CounterMap) -> KernelCounters:
    """A launcher may make its kernel anew at each call, and still gets one set."""
    return _counters_of(name, source, json.dumps(counter_map))


@lru_cache(maxsize=64)
def _counters_of(name: str, source: Source, counter_map: str) -> KernelCounters:
    return KernelCounters(name, source, CounterMap(*json.loads(counter_map)))


def _in_files(name: str, finder: SourceFinder, counter_map: CounterMap) -> KernelLines:
    unsaved = {}

    def placed(entries: Sequence[Any]) -> Iterator[Any]:
        for place, *rest in entries:
            if found := finder.find(*place):
                listing, line = found
                if not listing.path.startswith("/"):
                    unsaved[listing.path] = listing.text
                if entries is not counter_map.conditions or listing.has_a_decision(line):
                    yield (listing.path, line), *rest

    tables = (list(placed(entries)) for entries in counter_map[1:])
    return KernelLines(name, CounterMap(counter_map.size, *tables), unsaved)
