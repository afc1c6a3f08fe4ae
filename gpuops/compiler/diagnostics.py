"""The errors in NVRTC's log."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_SHOWN_ERRORS = 5
_SHOWN_LINES = 8  # of each, where a template's instantiations are listed
_SHOWN_COLUMNS = 300

_START = re.compile(
    r"^(?=\S.*\(\d+\): (?:catastrophic |internal )?(?:error|warning|remark)"
    r"|\d+ (?:catastrophic )?errors? |Error limit|Remark: )",
    re.MULTILINE,
)
_ERROR = re.compile(r"(.*)\((\d+)\): (?:catastrophic |internal )?error(?: #[\w-]+)?: (.*)")


class Diagnostic(NamedTuple):
    file: str
    line: int
    message: str
    text: str  # as in the log, with the line of source


def errors_in(log: str) -> list[Diagnostic]:
    found = ((_ERROR.match(text), text.strip()) for text in _START.split(log))
    return [Diagnostic(head[1], int(head[2]), head[3], text) for head, text in found if head]


def first_errors(log: str, others: Sequence[Diagnostic]) -> str:
    """The start of the log, without warnings, since later errors mostly follow from the first."""
    if not (own := errors_in(log)):
        return _shortened(log, _SHOWN_ERRORS * _SHOWN_LINES)
    lines = {(Path(error.file).name, error.line) for error in own}
    own += (error for error in others if (Path(error.file).name, error.line) not in lines)
    errors = [error.text for error in own]
    count = f"{len(errors)} error{'s' * (len(errors) > 1)} detected"
    if len(errors) > _SHOWN_ERRORS:
        count += f", of which these are the first {_SHOWN_ERRORS}"
    shown = (_shortened(text, _SHOWN_LINES) for text in errors[:_SHOWN_ERRORS])
    return "\n\n".join([*shown, f"{count}."])


def _shortened(text: str, most: int) -> str:
    lines = [
        line if len(line) <= _SHOWN_COLUMNS else f"{line[:_SHOWN_COLUMNS].rstrip()} ..."
        for line in text.split("\n")
        if line.strip()
    ]
    return "\n".join(lines if len(lines) <= most else [*lines[: most - 2], "  ...", lines[-1]])
