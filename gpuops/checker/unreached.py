"""The lines that none of a check's cases reached, so that a pass says what it is worth."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from gpuops.compiler.text import read_source
from gpuops.compiler.users_files import PACKAGE
from gpuops.emulator.line_coverage.counters import LineHits
from gpuops.emulator.line_coverage.counts import SourceCounts
from gpuops.errors import first_few

_SHOWN_LINES, _QUOTED_CHARACTERS = 10, 80
# Its body tells whether it went both ways. What is left of an unrolled one's tests does not.
_LOOP = re.compile(r"(?:for|while)\b")


class QuotedLine(NamedTuple):
    file: str  # its path, or only its name if the kernel is a string in no file
    line: int
    text: str

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}: {self.text[:_QUOTED_CHARACTERS]}"


@dataclass(frozen=True)
class LineCoverage:
    """Of the kernels that ran on the CPU device, less the library's own."""

    lines: int = 0  # that have code
    unreached: tuple[QuotedLine, ...] = ()
    one_way: tuple[QuotedLine, ...] = ()  # with conditions, none of which went both ways

    @classmethod
    def of(cls, hits: LineHits) -> Self:
        counts = _counted(hits, finds_files=False)
        if any(
            counts.files[name].unreached + counts.files[name].one_way for name in counts.unsaved
        ):
            counts = _counted(hits, finds_files=True)
        total, unreached, one_way = 0, [], []
        for path, own in sorted(counts.files.items()):
            if not Path(path).is_relative_to(PACKAGE.resolve()):
                total += len(own.lines)
                unreached += _quoted(path, own.unreached, counts.unsaved.get(path))
                one_way += _quoted(path, own.one_way, counts.unsaved.get(path))
        one_way = [line for line in one_way if not _LOOP.match(line.text)]
        return cls(total, tuple(unreached), tuple(one_way))

    def in_brief(self) -> str:
        places = [f"{Path(file).name}:{line}" for file, line, _ in self.unreached]
        return f"no case reached {first_few(places, _SHOWN_LINES)}"

    def __str__(self) -> str:
        """Empty if there is nothing to say."""
        conditions = "this condition" if len(self.one_way) == 1 else "these conditions"
        sections = {
            f"No case reached {len(self.unreached)} of {self.lines} lines:": self.unreached,
            f"Every case took {conditions} the same way:": self.one_way,
        }
        text = []
        for heading, lines in sections.items():
            more = len(lines) - _SHOWN_LINES
            text += [heading] * bool(lines) + [f"  {line}" for line in lines[:_SHOWN_LINES]]
            text += [f"  and {more} more, which --coverage FILE lists"] * (more > 0)
        return "\n".join(text)


def _counted(hits: LineHits, finds_files: bool) -> SourceCounts:
    counts = SourceCounts(with_uncalled=False)
    for kernel, counters in hits.items():
        counts.add(
            kernel.lines.in_users_files() if finds_files else kernel.lines, counters.tolist()
        )
    return counts


def _quoted(path: str, numbers: list[int], text: str | None) -> list[QuotedLine]:
    if text is not None:
        path = Path(path).name
    elif numbers:
        with suppress(OSError):
            text = read_source(Path(path))
    lines = dict(enumerate((text or "").split("\n"), start=1))
    return [QuotedLine(path, number, lines.get(number, "").strip()) for number in numbers]
