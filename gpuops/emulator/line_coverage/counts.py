"""What the counters of any number of kernels say of their source files."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuops.emulator.ptx.counters import CounterMap, Term


class KernelLines(NamedTuple):
    """A `CounterMap` whose lines are those of the files that people can open."""

    name: str
    counter_map: CounterMap
    unsaved: dict[str, str]  # by path: the text of each source that is no file


@dataclass
class FileCounts:
    lines: Counter[int] = field(default_factory=Counter)
    branches: Counter[tuple[int, int, int]] = field(default_factory=Counter)  # line, kind, way
    functions: Counter[tuple[int, str]] = field(default_factory=Counter)  # line, name

    @property
    def unreached(self) -> list[int]:
        return sorted(line for line, count in self.lines.items() if not count)

    @property
    def one_way(self) -> list[int]:
        """The lines that were reached, and have conditions, none of which went both ways."""
        taken = +self.branches
        both = {line for line, kind, way in taken if (line, kind, 1 - way) in taken}
        return sorted({line for line, _, _ in taken if self.lines[line]} - both)


class SourceCounts:
    def __init__(self, with_uncalled: bool) -> None:
        self._with_uncalled = with_uncalled
        self.files: dict[str, FileCounts] = defaultdict(FileCounts)
        self.unsaved: dict[str, str] = {}
        self.unplaced: set[str] = set()  # kernels with no line in any file

    def add(self, kernel: KernelLines, counters: Sequence[int]) -> None:
        def value(term: Term) -> int:
            return min(map(counters.__getitem__, term))

        files, counter_map = self.files, kernel.counter_map
        self.unsaved |= kernel.unsaved
        if not counter_map.lines:
            self.unplaced.add(kernel.name)
        for (path, line), own, inlined in counter_map.lines:
            # A callee's loop is no measure of its call.
            count = max(map(value, own), default=0) or next(filter(None, map(value, inlined)), 0)
            files[path].lines[line] += count
        for (path, line), kind, *ways in counter_map.conditions:
            for way, term in enumerate(ways):
                files[path].branches[line, kind, way] += value(term)
        if self._with_uncalled:
            for (path, line), name, counter in counter_map.functions:
                files[path].functions[line, name] += counters[counter]
            for ((path, line),) in counter_map.uncalled:
                files[path].lines[line] += 0
