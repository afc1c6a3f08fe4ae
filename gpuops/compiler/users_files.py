"""The user's own files, as against libraries', and the one that holds a kernel given as text."""

import os
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpuops.compiler.text import read_source

PACKAGE = Path(__file__).parents[1]
_NEIGHBOURS = 100  # on each side of a line, which say where its text was copied from
_MAX_BYTES = 1 << 20  # of a file that is searched


@cache
def is_users(file: str) -> bool:
    path = Path(os.path.realpath(file))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (is_installed or any(map(path.is_relative_to, _others_folders()))) and path.is_file()


@cache
def _others_folders() -> list[str]:
    folders = str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "scripts"))
    return list(map(os.path.realpath, folders))


def find_embedded(lines: Sequence[str], number: int) -> tuple[str, int] | None:
    """The file and the line where that line of a text stands, as in a string of a Python module.

    The text may have been dedented, or filled in. So most of its lines must agree, and not all.
    """
    near = range(max(number - _NEIGHBOURS, 1), min(number + _NEIGHBOURS, len(lines)) + 1)
    wanted = {n: lines[n - 1].strip() for n in near if any(map(str.isalnum, lines[n - 1]))}
    votes = Counter[tuple[str, int]]()
    for file, text in _texts():
        present = {n: line for n, line in wanted.items() if line in text}
        own = text.split("\n") if 2 * len(present) > len(wanted) else []
        for at, candidate in enumerate(own, 1):
            places = (at + number - n for n, line in present.items() if line in candidate)
            votes.update((file, place) for place in places if 0 < place <= len(own))
    best = (place for place, count in votes.most_common(1) if 2 * count > len(wanted))
    return next(best, None)


def _texts() -> Iterator[tuple[str, str]]:
    """Of the loaded modules, and of the CUDA files that lie beside them or one folder down."""
    # Asking a lazy module for an attribute would load it.
    named = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    modules = {Path(file) for file in named if isinstance(file, str) and file.endswith(".py")}
    modules = {module.absolute() for module in modules if is_users(str(module))}
    folders = {module.parent for module in modules}
    cuda = {path for at in folders for name in ("*.cu", "*/*.cu") for path in at.glob(name)}
    for path in [*sorted(modules), *sorted(cuda)]:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _MAX_BYTES:
                is_python = path in modules
                yield (
                    str(path),
                    path.read_text("utf-8", "replace") if is_python else read_source(path),
                )
