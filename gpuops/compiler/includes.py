"""Finds the headers that a source may include, since NVRTC does not report them.

The search errs on the side of too many: it ignores `#if`, and takes every file of a given name
along the search path.
"""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from gpuops.compiler.text import decode
from gpuops.errors import CompileError

_NAMED = re.compile(r'include(?:_next)?[\s(\\]*["<]([^">\n]+)[">]')  # __has_include too
_COMPUTED = re.compile(r"^[ \t]*#[ \t]*include(?:_next)?[ \t]+[\w/]", re.MULTILINE)
_DIRECTIVE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(["<])([^">\n]+)[">]', re.MULTILINE)
_FORCING = ("-include", "--pre-include")
_TOOLKIT_FILES = ("cuda_runtime_api.h", "cuda/std/version", "cub/version.cuh", "thrust/version.h")


def included_headers(text: str, name: str, options: Sequence[str]) -> dict[Path, str] | None:
    """Each reachable header's text, or None if a macro names one and hides it from us."""
    headers = named_headers(text, name, options)
    return None if any(map(_has_computed_include, (text, *headers.values()))) else headers


def named_headers(text: str, name: str, options: Sequence[str]) -> dict[Path, str]:
    """The text of each header that is reached without expanding a macro."""
    folders = _folders(options)
    forced = "".join(f'#include "{header}"\n' for header in option_values(options, *_FORCING))
    headers: dict[Path, str] = {}
    home, seen = Path(name).parent, set[str]()
    pending = [(Path(), _names(forced)), (home, _names(text))]
    while pending:
        beside, names = pending.pop()
        # Strings, since nearly every guess misses, and making a Path costs more than the miss.
        for header, folder in itertools.product(names, (beside, home, *folders)):
            guess = header if header.startswith("/") else f"{folder}/{header}"
            if guess not in seen and (found := _read(guess)) and found[0] not in headers:
                headers[found[0]] = found[1]
                pending.append((Path(guess).parent, _names(found[1])))
            seen.add(guess)
    return headers


@lru_cache(maxsize=256)
def _names(text: str) -> list[str]:
    return _NAMED.findall(text)


@lru_cache(maxsize=256)
def _has_computed_include(text: str) -> bool:
    return bool(_COMPUTED.search(text))


def _read(path: str) -> tuple[Path, str] | None:
    """The real path, and the text."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            real, data = Path(os.path.realpath(path)), file.read()
    except (OSError, ValueError):
        return None
    return real, decode(data, real)


def is_saved_as(path: Path, text: str) -> bool:
    """Whether NVRTC, which takes a file for UTF-8, would find this text in it."""
    try:
        return path.read_bytes().replace(b"\r\n", b"\n") == text.encode()
    except OSError:
        return False


def in_memory(
    text: str, name: str, options: Sequence[str], headers: dict[Path, str]
) -> tuple[str, dict[str, str]]:
    """The text, and headers for NVRTC to take in place of their files.

    It finds those by their spelling alone, so every `#include` gets its file's whole path.
    """

    def with_whole_paths(contents: str, beside: Path) -> str:
        def resolved(match: re.Match[str]) -> str:
            own = [beside, Path(name).parent] if match[2] == '"' else []
            for folder in (*own, *_folders(options)):
                if (path := Path(os.path.realpath(folder / match[3]))) in headers:
                    return f'{match[1]}"{path}"'
            return match[0]

        return _DIRECTIVE.sub(resolved, contents)

    copies = {str(at): with_whole_paths(header, at.parent) for at, header in headers.items()}
    return with_whole_paths(text, Path(name).parent), copies


@dataclass(frozen=True)
class HeaderSearch:
    """Looks for one header as NVRTC does."""

    source: str
    options: Sequence[str]
    supplied: Sequence[Path]  # the folders of the stand-ins, CCCL and the toolkit
    ignored: re.Pattern[str] | None = None

    def without(self, names: re.Pattern[str]) -> "HeaderSearch":
        return replace(self, ignored=names)

    def find(self, name: str, beside: Path | None) -> Path | None:
        """The user's own header. `beside` is the including file's folder, for a name in quotes."""
        if self.ignored and self.ignored.fullmatch(name):
            return None
        own = [beside, Path(self.source).parent] if beside else []
        for folder in (*own, *_folders(self.options)):
            if os.path.isfile(folder / name):  # noqa: PTH113, as this never raises
                return None if _is_toolkit(folder) else Path(os.path.realpath(folder / name))
        return None

    def is_supplied(self, name: str) -> bool:
        folders = (*self.supplied, *filter(_is_toolkit, _folders(self.options)))
        return any(os.path.isfile(folder / name) for folder in folders)  # noqa: PTH113

    def text(self, path: Path) -> str:
        if not (found := _read(str(path))):
            raise CompileError(f"{self.source} includes {path}, which cannot be read")
        return found[1]

    def forced(self) -> list[Path]:
        """The user's pre-included headers."""
        found = (self.find(name, Path()) for name in option_values(self.options, *_FORCING))
        return [path for path in found if path]

    def forcing_copies(self, options: Sequence[str]) -> tuple[str, ...]:
        """The options, with each pre-included header spelt as its copy in memory is."""
        spelt = list(options)
        for value in option_values(self.options, *_FORCING):
            if path := self.find(value, Path()):
                for position, option in enumerate(options):
                    if option == value or option_values([option], *_FORCING) == [value]:
                        spelt[position] = option.removesuffix(value) + str(path)
        return tuple(spelt)


def _is_toolkit(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _TOOLKIT_FILES)  # noqa: PTH110


def _folders(options: Sequence[str]) -> list[Path]:
    return [Path(folder) for folder in option_values(options, "-I", "--include-path")]


def option_values(options: Sequence[str], *flags: str) -> list[str]:
    """The values of a flag, written `-Ivalue`, `-I=value`, `-I value` or as two options."""
    values = []
    for option, following in zip(options, [*options[1:], ""], strict=False):
        for flag in flags:
            if option.startswith(flag):
                values.append(option.removeprefix(flag).lstrip("= ") or following)
    return values
