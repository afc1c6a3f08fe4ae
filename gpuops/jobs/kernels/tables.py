"""Reads a project's `[[tool.gpuops.kernel]]` tables, and refuses wrong ones before any runs."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.checker.acceptances import Acceptance
from gpuops.checker.accepting import KINDS
from gpuops.checker.like import Likeness
from gpuops.errors import GpuopsError, UsageError, brief, suggestion
from gpuops.jobs.kernels.checking import launcher_form, options_of
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.kernels.launchers import parse_domain, split_function
from gpuops.jobs.settings import FILE_KEYS, SettingSource, is_python_file, parse_timeout
from gpuops.numerics.dtypes import as_dtype
from gpuops.signatures.formulas import expressions
from gpuops.signatures.syntax import parse_signature

_HEADER = re.compile(r"[ \t]*\[\[\s*tool\s*\.\s*gpuops\s*\.\s*kernel\s*\]\]")
_NAME = re.compile(r"\w[\w.-]{0,99}")
_FOR_A_FILE = ("kernel", "grid", "block", "shared", "arg", "threads", "dtype", "define", "option")
_FOR_A_LAUNCHER = ("arrays", "layouts")
_NEED_A_SIGNATURE = ("launcher", "where", "grid", "block", "shared", "arg")
_INCLUDE = re.compile(r"(-I|--include-path=)\s*(.+)")


def read_tables(project: SettingSource, has_own_operators: bool = False) -> list[KernelEntry]:
    """Each error is one line, which starts with the place of its table."""
    file, tables = project.file, project.values.get("kernel", [])
    if not (file and tables != []):
        return []
    with _about(str(file)):
        if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
            raise UsageError("each kernel is a table under [[tool.gpuops.kernel]], in two brackets")
        key = "warnings-as-errors"
        defaults = {key: _switch(key, project.values.get(key, False))}
    text = file.read_text(encoding="utf-8-sig")
    lines = [n for n, line in enumerate(text.split("\n"), 1) if _HEADER.match(line)]
    entries: dict[str, KernelEntry] = {}
    for position, table in enumerate(tables):
        line = lines[position] if len(lines) == len(tables) else 0  # they may be inline tables
        with _about(f"{file}:{line}" if line else f"{file}, kernel {position + 1}"):
            entry = _read(defaults | table, file.parent)
            _check_values(entry, has_own_operators)
            if entry.name in entries:
                raise UsageError(f"two kernels are named {entry.name!r}; give one another name")
        entries[entry.name] = replace(entry, table=(str(file), line or 1))
    return list(entries.values())


@contextmanager
def _about(place: str) -> Iterator[None]:
    try:
        yield
    except GpuopsError as error:
        raise UsageError(f"{place}: {error}") from None


def _read(table: Mapping[str, object], folder: Path) -> KernelEntry:
    _require_known(table, _READERS)
    values = {key.replace("-", "_"): _READERS[key](key, value) for key, value in table.items()}
    _check_keys(table)
    entry = KernelEntry(**values)
    return _rebased(replace(entry, name=_name(entry)), folder)


def _require_known(table: Mapping[str, object], known: Collection[str]) -> None:
    for key in (key for key in table if key not in known):
        # A key below a table's header is that table's, whatever its writer meant.
        hint = "it goes in [tool.gpuops], above the kernels" if key in FILE_KEYS else None
        raise UsageError(f"there is no key {brief(key)} here; {hint or suggestion(key, known)}")


def _check_keys(table: Mapping[str, object]) -> None:
    for pair in (("file", "launcher"), ("reference", "like")):
        if sum(key in table for key in pair) != 1:
            raise UsageError(f"a kernel needs either {' or '.join(pair)}, and not both")
    subject, alien = ("file", _FOR_A_LAUNCHER) if "file" in table else ("launcher", _FOR_A_FILE)
    for key in table:
        if key in alien and not (key == "dtype" and "like" in table):
            raise UsageError(f"{key} means nothing for a {subject}")
        if key in _NEED_A_SIGNATURE and not {"signature", "like"} & table.keys():
            raise UsageError(f"{key} needs a signature")
    if "layouts" in table and "aligned" in table:
        raise UsageError("layouts takes the place of aligned: give only one of them")


def _name(entry: KernelEntry) -> str:
    own = entry.kernel or (entry.launcher or "").rpartition(":")[2] or Path(entry.file or "").stem
    name = entry.name or re.sub(r"[^\w.-]+", "_", own).strip("_.-") or Path(entry.file or "").stem
    if not _NAME.fullmatch(name):
        raise UsageError(f"a name is 1 to 100 letters, digits and any of _.-, not {brief(name)}")
    return name


def _rebased(entry: KernelEntry, folder: Path) -> KernelEntry:
    def path(text: str) -> str:
        return text if Path(text).is_absolute() else os.path.relpath(folder / text)

    def file(text: str) -> str:
        if not os.path.isfile(folder / text):  # noqa: PTH113  (it never raises)
            raise UsageError(f"there is no file {brief(text)}; paths start from {folder}")
        return path(text)

    def function(name: str | None, role: str) -> str | None:
        if name is None:
            return None
        place, attribute = split_function(name, role)
        return f"{file(place) if is_python_file(place) else place}:{attribute}"

    return replace(
        entry,
        file=entry.file and file(entry.file),
        launcher=function(entry.launcher, "launcher"),
        reference=function(entry.reference, "reference"),
        option=[
            found[1] + path(found[2]) if (found := _INCLUDE.fullmatch(option)) else option
            for option in entry.option
        ],
    )


def _check_values(entry: KernelEntry, has_own_operators: bool) -> None:
    """As far as that needs no compiling, and none of the user's code."""
    for acceptance in entry.accept:
        expressions(acceptance.unless, "unless")
        if acceptance.unless and not (entry.signature or entry.like):
            raise UsageError("accept: unless needs a signature")
    # A module in `load` may bring the operator, and is imported only where the kernels run.
    like = Likeness(entry.like) if entry.like and not has_own_operators else None
    if entry.launcher and (like or not entry.like):
        options_of(entry, **launcher_form(entry, like))
        return
    if entry.signature:
        parse_signature(entry.signature, lambda _, is_tensor: np.dtype("f4" if is_tensor else "i8"))
    for key in ("grid", "block", "shared"):
        expressions(getattr(entry, key) or "", key)
    for condition in entry.where:
        expressions(condition, "where")
    for name in entry.dtype:
        as_dtype(name)
    if isinstance(entry.domain, str):
        parse_domain(entry.domain)
    if not 1 <= entry.threads <= 1024:
        raise UsageError(f"threads is from 1 to 1024, not {entry.threads}")
    options_of(replace(entry, domain=None))


def _typed(what: str, *types: type) -> Callable[[str, Any], Any]:
    def read(key: str, value: Any) -> Any:
        is_blank = isinstance(value, str) and not (value.strip() and "\0" not in value)
        if type(value) not in types or is_blank:
            raise UsageError(f"{key} is {what}, not {brief(value)}")
        return value

    return read


_text = _typed("some text", str)
_switch = _typed("true or false", bool)
_whole = _typed("a whole number", int)
_number = _typed("a number", int, float)
_formula = _typed("a formula or a whole number", str, int)
_line = _typed("a line's number or some of its text, or a list of those", str, int)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _texts(key: str, value: object) -> list[str]:
    return [_typed("some text, or a list of texts", str)(key, item) for item in _listed(value)]


def _formulas(key: str, value: object) -> str:
    return ", ".join(str(_formula(key, item)) for item in _listed(value) or [value])


def _assignments(key: str, value: object) -> list[str]:
    """`["lda=K"]`, or `{ lda = "K" }`."""
    if not isinstance(value, dict):
        return _texts(key, value)
    read = _typed("some text, a number, or true or false", str, int, float, bool)
    given = {name: read(f"{key}.{name}", own) for name, own in value.items()}
    return [f"{n}={str(own).lower() if type(own) is bool else own}" for n, own in given.items()]


def _domain(key: str, value: object) -> object:
    def pair(ends: object) -> object:
        are_numbers = [type(end) in (int, float) and not math.isnan(end) for end in _listed(ends)]
        if are_numbers != [True, True]:
            rule = "[LOW, HIGH], or a table of those by the inputs' names"
            raise UsageError(f"{key} is {rule}, not {brief(ends)}")
        return ends

    if isinstance(value, dict):
        return {name: pair(ends) for name, ends in value.items()}
    return value if isinstance(value, str) else pair(value)


def _timeout(key: str, value: object) -> float:
    return parse_timeout(str(_number(key, value)))


def _acceptances(key: str, value: object) -> list[Acceptance]:
    example = '{ kind = "race", reason = "a lost count does no harm" }'
    found: list[Acceptance] = []
    for table in _listed(value):
        _typed(f"a list of tables such as {example}", dict)(key, table)
        with _about(key):
            _require_known(table, ("kind", "reason", "line", "unless"))
            for missing in (name for name in ("kind", "reason") if name not in table):
                raise UsageError(f"it needs a {missing}, as in {example}")
            kind, reason = _text("kind", table["kind"]), _text("reason", table["reason"])
            if kind not in KINDS:
                hint = suggestion(kind, KINDS)
                raise UsageError(f"{brief(kind)} is no kind that can be accepted; {hint}")
            lines = tuple(_line("line", line) for line in _listed(table.get("line", [])))
            for line in (line for line in lines if isinstance(line, int) and line < 1):
                raise UsageError(f"lines count from 1, not {line}")
            unless = ", ".join(_texts("unless", table.get("unless", [])))
            acceptance = Acceptance(kind, " ".join(reason.split()), lines, unless)
            if any((other.kind, other.lines) == (kind, lines) for other in found):
                raise UsageError(f"{acceptance} is there twice; give each its own line")
        found.append(acceptance)
    return found


_BY_TYPE: dict[object, Callable[[str, Any], Any]] = {
    **{str: _text, str | None: _text, Sequence[str]: _texts, bool: _switch, bool | None: _switch},
    **{int: _whole, int | None: _whole, float: _number, float | None: _number},
}
_READERS: dict[str, Callable[[str, Any], Any]] = {
    field.name.replace("_", "-"): _BY_TYPE[field.type]
    for field in fields(KernelEntry)
    if field.name not in ("save", "replay") and field.type in _BY_TYPE
}
_READERS |= {"grid": _formulas, "block": _formulas, "shared": _formulas, "domain": _domain}
_READERS |= {"arg": _assignments, "define": _assignments}
_READERS |= {"timeout": _timeout, "accept": _acceptances}
