"""Finds the headers that a source may include, since NVRTC does not report them.

The search errs on the side of too many: it ignores `#if`, and takes every file of a given name
along the search path.
"""

import re
from collections.abc import Sequence
from pathlib import Path

_NAMED = re.compile(rb'include(?:_next)?[\s(\\]*["<]([^">\n]+)[">]')  # __has_include too
_COMPUTED = re.compile(rb"^[ \t]*#[ \t]*include(?:_next)?[ \t]+[\w/]", re.MULTILINE)


def included_headers(text: str, name: str, options: Sequence[str]) -> dict[Path, bytes] | None:
    """Each reachable header's contents, or None if a macro names one and hides it from us."""
    folders = [Path(each) for each in _values(options, "-I", "--include-path")]
    forced = "".join(
        f'#include "{each}"\n' for each in _values(options, "-include", "--pre-include")
    )
    headers: dict[Path, bytes] = {}
    pending = [(Path(), forced.encode()), (Path(name).parent, text.encode())]
    while pending:
        beside, contents = pending.pop()
        if _COMPUTED.search(contents):
            return None
        for header in _NAMED.findall(contents):
            for folder in (beside, Path(name).parent, *folders):
                path = folder / header.decode(errors="surrogateescape")
                try:
                    real = path.resolve()
                    if real not in headers:
                        headers[real] = path.read_bytes()
                        pending.append((path.parent, headers[real]))
                except OSError:
                    continue
    return headers


def _values(options: Sequence[str], *flags: str) -> list[str]:
    """The values of a flag, written `-Ivalue`, `-I=value`, `-I value` or as two options."""
    values = []
    for option, following in zip(options, [*options[1:], ""], strict=False):
        for flag in flags:
            if option.startswith(flag):
                values.append(option.removeprefix(flag).lstrip("= ") or following)
    return values
