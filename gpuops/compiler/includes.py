"""Finds the headers that a source may include, since NVRTC does not report them.

The search errs on the side of too many: it ignores `#if`, and takes every file of a given name
along the search path.
"""

import itertools
import os
import re
from collections.abc import Container, Sequence
from functools import lru_cache
from pathlib import Path

from gpuops.compiler.text import decode

_NAMED = re.compile(r'include(?:_next)?[\s(\\]*["<]([^">\n]+)[">]')  # __has_include too
_COMPUTED = re.compile(r"^[ \t]*#[ \t]*include(?:_next)?[ \t]+[\w/]", re.MULTILINE)
_DIRECTIVE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(["<])([^">\n]+)[">]', re.MULTILINE)
_FORCING = ("-include", "--pre-include")


def included_headers(text: str, name: str, options: Sequence[str]) -> dict[Path, str] | None:
    """Each reachable header's text, or None if a macro names one and hides it from us."""
    headers = named_headers(text, name, options)
    return None if any(map(_has_computed_include, (text, *headers.values()))) else headers


def named_headers(text: str, name: str, options: Sequence[str]) -> dict[Path, str]:
    """The text of each header that is reached without expanding a macro."""
    folders = _folders(options)
    forced = "".join(f'#include "{header}"\n' for header in _values(options, *_FORCING))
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


def forcing_copies(name: str, options: Sequence[str], headers: Container[Path]) -> tuple[str, ...]:
    """The options, with each pre-included header spelt as `in_memory` spells its copy."""
    folders, spelt = (Path(), Path(name).parent, *_folders(options)), list(options)
    for value in _values(options, *_FORCING):
        paths = (Path(os.path.realpath(folder / value)) for folder in folders)
        if path := next((guess for guess in paths if guess in headers), None):
            for position, option in enumerate(options):
                if option == value or _values([option], *_FORCING) == [value]:
                    spelt[position] = option.removesuffix(value) + str(path)
    return tuple(spelt)


def _folders(options: Sequence[str]) -> list[Path]:
    return [Path(folder) for folder in _values(options, "-I", "--include-path")]


def _values(options: Sequence[str], *flags: str) -> list[str]:
    """The values of a flag, written `-Ivalue`, `-I=value`, `-I value` or as two options."""
    values = []
    for option, following in zip(options, [*options[1:], ""], strict=False):
        for flag in flags:
            if option.startswith(flag):
                values.append(option.removeprefix(flag).lstrip("= ") or following)
    return values
