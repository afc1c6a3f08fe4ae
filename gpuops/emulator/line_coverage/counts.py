"""What the counters of any number of kernels say of their source files."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from gpuops.compiler.text import read_source
from gpuops.compiler.users_files import find_embedded
from gpuops.emulator.ptx.counters import CounterMap, Term

_LIKENESS = 0.6


class KernelLines(NamedTuple):
    """A `CounterMap` whose lines are those of the files that people can open."""

    name: str
    counter_map: CounterMap
    unsaved: dict[str, str]  # by path: the text of each source that is no file

    def in_users_files(self) -> "KernelLines":
        """With each such text where it was read from, if that can be found. The search is slow."""
        size, tables = self.counter_map.size, list[Any](self.counter_map[1:])
        unsaved = dict(self.unsaved)
        for name, text in self.unsaved.items():
            used = {line for table in tables for (path, line), *_ in table if path == name}
            if home := _home_of(text.split("\n"), sorted(used)):
                del unsaved[name]
                moved = {(name, line): (home[0], home[1] + line) for line in used}
                tables = [[(moved.get(at, at), *rest) for at, *rest in table] for table in tables]
        return KernelLines(self.name, CounterMap(size, *tables), unsaved)


def _home_of(lines: list[str], used: list[int]) -> tuple[str, int] | None:
    """A file, and its lines above the text. Each line must be there, though it may be filled in."""
    if not (found := find_embedded(lines, middle := used[len(used) // 2])):
        return None
    file, above = os.path.realpath(found[0]), found[1] - middle
    own = dict(enumerate(read_source(Path(file)).split("\n"), start=1))
    pairs = ((lines[line - 1].strip(), own.get(above + line, "").strip()) for line in used)
    is_alike = all(a in b or SequenceMatcher(None, a, b).ratio() > _LIKENESS for a, b in pairs)
    return (file, above) if is_alike and above + used[0] > 0 else None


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
