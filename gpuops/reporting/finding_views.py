"""What the page draws of a finding: its source with the lines marked, and its error map."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpuops.harness.places import SHADES, ErrorMap, Place

_SIDE = 288  # pixels, which the longer side of a map fills at most
_LARGEST_CELL, _TICK_PIXELS = 16, 44


class ShownLine(NamedTuple):
    number: int
    text: str
    notes: list[str] | None  # None unless it is marked
    follows_a_gap: bool


class MapDrawing(NamedTuple):
    """In pixels. A tick is a position and the index there."""

    width: int
    height: int
    scale: int
    paths: dict[str, str]  # by shade, in cells; right elements have one too
    column_ticks: list[tuple[int, str]]
    row_ticks: list[tuple[int, str]]
    caption: str


def listings(places: Sequence[Place]) -> dict[str, list[ShownLine]]:
    """One for each file, in which excerpts that meet are joined."""
    texts: dict[str, dict[int, str]] = defaultdict(dict)
    notes: dict[tuple[str, int], list[str]] = defaultdict(list)
    for place in places:
        texts[place.file] |= enumerate(place.excerpt, place.excerpt_line)
        texts[place.file].setdefault(place.line, "")
        notes[place.file, place.line] += filter(None, [place.note])
    return {
        file: [
            ShownLine(n, lines[n], notes.get((file, n)), n > min(lines) and n - 1 not in lines)
            for n in sorted(lines)
        ]
        for file, lines in texts.items()
    }


def map_drawing(drawn: ErrorMap) -> MapDrawing:
    rows, columns = len(drawn.cells), max(map(len, drawn.cells))
    scale = min(_SIDE // max(rows, columns), _LARGEST_CELL)
    paths: dict[str, str] = defaultdict(str)
    for y, row in enumerate(drawn.cells):
        x = 0
        for shade, run in itertools.groupby(row):
            length = len(list(run))
            paths[f"shade{SHADES.index(shade)}"] += f"M{x} {y}h{length}v1h-{length}z"
            x += length
    height, width = drawn.cell_shape
    is_row = rows == 1 and len(drawn.shape) < 2
    down = _ticks(rows, scale, columns * width if drawn.is_wrapped else height) * (not is_row)
    across = _ticks(columns, scale, width)
    return MapDrawing(columns * scale, rows * scale, scale, paths, across, down, _caption(drawn))


def _ticks(cells: int, scale: int, elements: int) -> list[tuple[int, str]]:
    """At powers of two, as tiles are."""
    step = 1 << (math.ceil(_TICK_PIXELS / scale) - 1).bit_length()
    return [(cell * scale, f"{cell * elements}") for cell in range(0, cells, step)]


def _caption(drawn: ErrorMap) -> str:
    size, (height, width) = math.prod(drawn.shape), drawn.cell_shape
    name = f"{drawn.output}[{', '.join(map(str, drawn.shape))}]"
    case = f", at {drawn.case}" if drawn.case else ""
    sentences = [f"{drawn.wrong:,} of {size:,} wrong (orange) in {name}{case}"]
    if drawn.is_wrapped:
        sentences.append("The elements run on from row to row")
    elif len(drawn.shape) > 2:
        sentences.append("The leading axes are stacked as rows")
    if height * width > 1:
        extent = f"{width:,}" if drawn.is_wrapped else f"{height:,} × {width:,}"  # noqa: RUF001
        sentences.append(f"A cell is {extent} elements, and is paler where some are right")
    return ". ".join(sentences) + "."
