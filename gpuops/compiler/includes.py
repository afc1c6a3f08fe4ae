"""Finds the headers that a source may include, since NVRTC does not report them.

The search errs on the side of too many: it ignores `#if`, and takes every file of a given name
along the search path.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpuops.compiler.text import decode

_NAMED = re.compile(r'include(?:_next)?[\s(\\]*["<]([^">\n]+)[">]')  # __has_include too
_COMPUTED = re.compile(r"^[ \t]*#[ \t]*include(?:_next)?[ \t]+[\w/]", re.MULTILINE)
_DIRECTIVE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(["<])([^">\n]+)[">]', re.MULTILINE)


def included_headers(text: str, name: str, options: Sequence[str]) -> dict[Path, bytes] | None:
    """Each reachable header's contents, or None if a macro names one and hides it from us."""
    folders = _folders(options)
    forced = "".join(
        f'#include "{each}"\n' for each in _values(options, "-include", "--pre-include")
    )
    headers: dict[Path, bytes] = {}
    pending = [(Path(), forced), (Path(name).parent, text)]
    while pending:
        beside, contents = pending.pop()
        if _COMPUTED.search(contents):
            return None
        for header in _NAMED.findall(contents):
            for folder in (beside, Path(name).parent, *folders):
                path = folder / header
                try:
                    real = path.resolve()
                    if real not in headers:
                        headers[real] = path.read_bytes()
                        pending.append((path.parent, decode(headers[real])))
                except (OSError, ValueError):
                    continue
    return headers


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


def _folders(options: Sequence[str]) -> list[Path]:
    return [Path(each) for each in _values(options, "-I", "--include-path")]


def _values(options: Sequence[str], *flags: str) -> list[str]:
    """The values of a flag, written `-Ivalue`, `-I=value`, `-I value` or as two options."""
    values = []
    for option, following in zip(options, [*options[1:], ""], strict=False):
        for flag in flags:
            if option.startswith(flag):
                values.append(option.removeprefix(flag).lstrip("= ") or following)
    return values
