"""From a line that PTX names to a line of a file that people can open."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from string import Template
from typing import NamedTuple

from gpuops.compiler.cache import fingerprint
from gpuops.compiler.cccl import cccl, cupy_headers
from gpuops.compiler.extra_headers import extra_folders
from gpuops.compiler.includes import named_headers, option_values
from gpuops.compiler.shims import SHIM_FOLDER
from gpuops.compiler.source import Source
from gpuops.compiler.text import code_only, read_source
from gpuops.compiler.toolchain import toolchain
from gpuops.compiler.users_files import PACKAGE
from gpuops.emulator.ptx.syntax import PTX_TEXT

_C_DECISION = r"\b(?:if(?!\s+constexpr)|for|while|switch)\b|\?|&&|\|\|"
_PYTHON_DECISION = re.compile(r"^[^#]*\b(?:if|elif|for|while|where|\w*mask\w*)\b")
_MACRO = re.compile(r"#\s*define\s+(\w+)((?:\\\n|[^\n])*)")
_MARKER = re.compile(r"LCOV_EXCL_(LINE|START|STOP)")
_STATEMENT_LINES = 20


class Listing:
    """The text of a source. Its path is relative if no file holds it."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text, self._suffix = path, text, Path(path).suffix.lower()
        self.lines = text.split("\n")

    def has_a_decision(self, line: int) -> bool:
        """Branches under any other line are those of `sinf`, of a division and the like."""
        if "LCOV_EXCL_BR_LINE" in self.lines[line - 1]:
            return False
        if self._suffix == ".ptx":
            return True
        if self._suffix == ".py":
            return bool(_PYTHON_DECISION.search(self.lines[line - 1]))
        # The select of a `? :` that spans lines may be under any of them.
        above = " ".join(self._code[max(line - _STATEMENT_LINES, 0) : line - 1])
        own, *below = self._code[line - 1 : line + _STATEMENT_LINES]
        start, end = re.split("[;{}]", above)[-1], re.split("[;{]", " ".join(below))[0]
        is_split = "?" in start or ("?" in end and not own.rstrip().endswith((";", "{", "}")))
        return is_split or bool(self._decision.search(own))

    @cached_property
    def excluded(self) -> set[int]:
        excluded, is_inside = set(), False
        for number, text in enumerate(self.lines if "LCOV_EXCL" in self.text else (), start=1):
            marker = (found := _MARKER.search(text)) and found[1]
            is_inside = marker == "START" or (is_inside and marker != "STOP")
            if is_inside or marker:
                excluded.add(number)
        return excluded

    @cached_property
    def _code(self) -> list[str]:
        return code_only(self.text).split("\n")

    @cached_property
    def _decision(self) -> re.Pattern[str]:
        macros = _MACRO.findall("\n".join(self._code))
        names = (rf"\b{name}\b" for name, body in macros if re.search(_C_DECISION, body))
        return re.compile("|".join([_C_DECISION, *names]))


class ListedLine(NamedTuple):
    listing: Listing
    line: int


class SourceFinder:
    """For one program."""

    def __init__(self, source: Source) -> None:
        self._source, self._listings = source, dict[str, Listing | None]()

    def find(self, file: str, line: int) -> ListedLine | None:
        """None for a library's line, an excluded one, or one whose file is not here."""
        if self._is_main(file):
            found = self._main[line - 1] if line <= len(self._main) else None
        else:
            if file not in self._listings:
                self._listings[file] = None if self._is_library(file) else _read(file)
            listing = self._listings[file]
            found = ListedLine(listing, line) if listing and line <= len(listing.lines) else None
        return None if found and found.line in found.listing.excluded else found

    def _is_main(self, file: str) -> bool:
        name = self._source.name
        if self._source.is_ptx:
            return file == PTX_TEXT
        if Path(name).is_absolute():
            return os.path.normpath(file) == os.path.normpath(name)
        return Path(file).name == Path(name).name  # NVRTC has put some working folder before it

    def _is_library(self, file: str) -> bool:
        return os.path.realpath(file).startswith(self._libraries)

    @cached_property
    def _libraries(self) -> tuple[str, ...]:
        source, folders = self._source, _installed_libraries()
        if not source.is_ptx:
            headers = named_headers(source.text, source.name, source.options)
            extras = extra_folders([source.text, *headers.values()])
            folders = [*folders, toolchain().headers, *(extra.path for extra in extras)]
        return tuple(os.path.realpath(folder) + os.sep for folder in folders)

    @cached_property
    def _main(self) -> list[ListedLine]:
        """By line of the compiled text, which may be a file, a filled-in template or a string."""
        source = self._source
        for folder in ("", *option_values(source.options, "-I", "--include-path")):
            listing = _read(str(Path(folder, source.name)))
            if listing and listing.text == source.text:
                return _lines_of(listing)
            if listing and (lines := _through_template(listing, source)):
                return lines
        return _lines_of(_unsaved(source.name, source.text))


@cache
def _installed_libraries() -> list[Path]:
    triton = PathFinder.find_spec("triton")
    folders = [SHIM_FOLDER, PACKAGE / "frontends", *cccl().folders, cupy_headers()]
    folders.append(Path(triton.origin).parent if triton and triton.origin else None)
    return list(filter(None, folders))


def _read(file: str) -> Listing | None:
    path = Path(os.path.realpath(file))
    try:
        # PTX can name a pipe or a device, and lcov cannot name a file with a line ending in it.
        is_fit = path.is_file() and str(path).isprintable()
        return _listing(path, path.stat().st_mtime_ns) if is_fit else None
    except OSError:
        return None


@lru_cache(maxsize=256)
def _listing(path: Path, _version: int) -> Listing:
    return Listing(str(path), read_source(path))


def _lines_of(listing: Listing) -> list[ListedLine]:
    return [ListedLine(listing, line) for line in range(1, len(listing.lines) + 1)]


def _unsaved(name: str, text: str) -> Listing:
    name = re.sub(r"[^\w.-]", "_", Path(name).name)[-100:]
    return Listing(f"{fingerprint([text])[:8]}/{name.strip('.') or 'kernel.cu'}", text)


def _through_template(template: Listing, source: Source) -> list[ListedLine] | None:
    """If the source is that `string.Template` filled in, its instances share the template's lines.

    A field that brings whole functions is a source of its own.
    """
    text, start, line = source.text, 0, 1
    first, *pieces = _between_fields(template.text)
    if not (pieces and first.strip() and text.startswith(first)):
        return None
    lines = [ListedLine(template, line)]
    for number, piece in enumerate([first, *pieces]):
        end = text.rfind(piece, start) if number == len(pieces) else text.find(piece, start)
        if end < 0:
            return None
        field = text[start:end]
        if "{" in field and text[start - 1] == "\n":
            lines[-1:] = _lines_of(_unsaved(source.name, field))
        else:
            lines += [ListedLine(template, line)] * field.count("\n")
        for _ in range(piece.count("\n")):
            lines.append(ListedLine(template, line := line + 1))
        start = end + len(piece)
    return lines if start == len(text) else None


def _between_fields(template: str) -> Iterator[str]:
    start = 0
    for field in Template.pattern.finditer(template):
        yield template[start : field.start()]
        start = field.end()
    yield template[start:]
