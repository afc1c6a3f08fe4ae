"""Turns the lines that PTX and tracebacks name into places that a person can open."""

import linecache
import os
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import FrameType

from gpuops.compiler.program import Program, Source
from gpuops.compiler.shims import SHIM_FOLDER
from gpuops.compiler.users_files import PACKAGE, find_embedded, is_users
from gpuops.core.kernel import BoundKernel
from gpuops.emulator.faults import QUOTED_CHARACTERS, FindingOrigin, lines_of, source_lines
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.syntax import Location, SourceLine
from gpuops.errors import CompileError, GpuopsError
from gpuops.harness.places import Place

_CONTEXT = 3  # lines on each side
_MAX_CALLERS, _MAX_DIAGNOSTICS = 3, 5


def places_of(
    origin: FindingOrigin | None, launch: SourceLine | None = None, note: str = "the launcher"
) -> tuple[Place, ...]:
    """The lines to blame, and then their callers. `launch` is the Python that started it."""
    sides = [_side(origin.source, *side) for side in origin.sides] if origin else []
    places = [*(side[0] for side in sides if side), *(at for side in sides for at in side[1:])]
    if not places:  # as when the launch is refused, or the PTX has no lines
        places = [*python_place(launch, note), *_definition(origin)]
    elif not any(place.is_file for place in places):
        places += python_place(launch, note)
    return tuple(dict.fromkeys(places))


def origin_in(kernels: Sequence[BoundKernel]) -> FindingOrigin | None:
    """For a finding that names no kernel: the last that ran, which gave the result."""
    return (
        FindingOrigin.of_kernel(kernels[-1].name, kernels[-1].module.program) if kernels else None
    )


def users_line(error: BaseException) -> SourceLine | None:
    """The innermost in its traceback."""
    return innermost_users_line(reversed([*traceback.walk_tb(error.__traceback__)]))


def innermost_users_line(frames: Iterable[tuple[FrameType, int]]) -> SourceLine | None:
    """Takes them from the innermost outwards."""
    lines = (SourceLine(frame.f_code.co_filename, line) for frame, line in frames)
    return next((line for line in lines if line.line and is_users(line.file)), None)


def python_place(at: SourceLine | None, note: str) -> list[Place]:
    if not at:
        return []
    linecache.checkcache(at.file)
    return [replace(_place(at, linecache.getlines(at.file), is_file=True), note=note)]


def places_of_compile_error(error: CompileError) -> tuple[Place, ...]:
    """Those in files. Of a text that did not compile, nothing has been kept."""
    return tuple(
        replace(_place(SourceLine(file, line), lines, is_file=True), note=message)
        for file, line, message, _ in error._diagnostics[:_MAX_DIAGNOSTICS]
        if Path(file).is_absolute() and 0 < line <= len(lines := _lines_on_disk(file))
    )


def _side(source: Source, location: Location, note: str) -> list[Place]:
    """What a library's header or `tl.sum` does is the doing of the line that calls it."""
    lines = [line for line in source_lines(source, location) if line.line > 0]
    places = [_resolved(source, line) for line in lines]
    own = [place for place in places if _is_own(source, place)] or places[-1:]
    callers = (replace(place, note="called from here") for place in own[1:][-_MAX_CALLERS:])
    return [replace(own[0], note=note), *callers] if own else []


def _is_own(source: Source, place: Place) -> bool:
    path = Path(place.file)
    is_built_in = path.is_relative_to(PACKAGE) and not path.is_relative_to(SHIM_FOLDER)
    return place.file == source.name or is_users(place.file) or is_built_in


def _resolved(source: Source, at: SourceLine) -> Place:
    lines, is_main = lines_of(source, at.file), Path(at.file).name == Path(source.name).name
    if not is_main:
        return _place(at, lines, is_file=bool(lines))
    if _lines_on_disk(source.name)[: len(lines)] == lines:
        return _place(at._replace(file=source.name), lines, is_file=True)
    if found := _find_embedded(source.text, at.line):
        return _place(SourceLine(*found), _lines_on_disk(found[0]), is_file=True)
    return _place(at._replace(file=source.name), lines, is_file=False)


def _lines_on_disk(file: str) -> list[str]:
    return lines_of(Source("", name=""), file)


@lru_cache(maxsize=64)  # a program may catch one fault thousands of times
def _find_embedded(text: str, line: int) -> tuple[str, int] | None:
    return find_embedded(text.split("\n"), line)


def _place(at: SourceLine, lines: Sequence[str], is_file: bool) -> Place:
    first = max(at.line - _CONTEXT, 1)
    excerpt = [line.rstrip()[:QUOTED_CHARACTERS] for line in lines[first - 1 : at.line + _CONTEXT]]
    while excerpt and not excerpt[-1]:
        excerpt.pop()
    file = os.path.normpath(Path(at.file).absolute()) if is_file else at.file
    return Place(file, at.line, "", is_file, tuple(excerpt), first)


def _definition(origin: FindingOrigin | None) -> list[Place]:
    if origin and origin.program and (location := _first_location(origin.program, origin.kernel)):
        return _side(origin.source, location, f"the kernel {origin.kernel}")
    return []


@lru_cache(maxsize=16)
def _first_location(program: Program, kernel: str) -> Location:
    """Compilers give the loads of a kernel's parameters the line of its name."""
    try:
        instructions = parse_module(program.ptx).functions[program.entry(kernel)].instructions
    except GpuopsError:  # a GPU runs more than the parser reads
        return ()
    located = (instruction.location[-1:] for instruction in instructions if instruction.location)
    return next(located, ())
