"""Extends a session to the Python processes that are started inside it."""

import atexit
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType

from gpuops.frontends.journal import Journal
from gpuops.frontends.session import EmulationSession, environment
from gpuops.frontends.waivers import Waiver

_VARIABLE = "GPUOPS_SESSION"
_PACKAGE = Path(__file__).parents[1]
_STARTUP = Path(__file__).with_name("startup")  # its sitecustomize.py calls `join_session`


@contextmanager
def covering_children(device: str, waivers: Sequence[Waiver]) -> Iterator[Journal]:
    """An enclosing run still hears of everything, and its waivers still hold."""
    outer = json.loads(os.environ.get(_VARIABLE, "{}"))
    with tempfile.NamedTemporaryFile(prefix="gpuops-journal-") as file:
        terms = {
            "device": device,
            "waivers": [*waivers, *outer.get("waivers", [])],
            "journals": [file.name, *outer.get("journals", [])],
            "prefix": sys.prefix,
        }
        path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
        with environment(PYTHONPATH=path, **{_VARIABLE: json.dumps(terms)}):
            yield Journal(Path(file.name))


def inherited_session() -> EmulationSession:
    terms = json.loads(os.environ[_VARIABLE])
    waivers = [Waiver(*fields) for fields in terms["waivers"]]
    return EmulationSession(terms["device"], waivers, terms["journals"])


def join_session() -> None:
    """For the rest of this process's life."""
    stack, show = ExitStack(), sys.excepthook
    atexit.register(stack.close)  # registered first, so it runs last
    stack.enter_context(inherited_session().active())
    sys.excepthook = lambda kind, error, _: show(kind, error, _hide_our_frames(error))


def is_our_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).is_relative_to(_PACKAGE)


def _hide_our_frames(error: BaseException) -> TracebackType | None:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        if not is_our_file(entry.tb_frame.f_code.co_filename):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept).__traceback__
