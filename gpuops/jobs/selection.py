"""Turns the options of a run into its cases."""

import fnmatch
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeVar

from gpuops.catalog import REGISTRY
from gpuops.errors import UsageError, suggestion
from gpuops.jobs import ENTRY_POINTS
from gpuops.jobs.settings import is_python_file
from gpuops.numerics.dtypes import FLOATS, INTEGERS, TENSOR_DTYPES, DType, as_dtype
from gpuops.opdef.operator import Operator
from gpuops.validation.case import Case
from gpuops.validation.cases import cases_for
from gpuops.validation.tiers import TIERS, Tier

_WILDCARD = re.compile(r"[*?[]")
_DTYPE_GROUPS = {"floats": FLOATS, "integers": INTEGERS}


class HasDType(Protocol):
    @property
    def dtype(self) -> DType: ...


Typed = TypeVar("Typed", bound=HasDType)
CasesOf = Callable[[Operator, Tier], list[Case]]


def load_operators(targets: Sequence[str], project: str) -> None:
    """Imports the entry points, then each module or `.py` file, for the operators they register."""
    for entry in sorted(metadata.entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        with _loading(f"the entry point {entry.name} ({entry.value})"):
            _register(entry.load())
    if targets:  # `python -m gpuops` looks in the current folder, and the script does not
        sys.path += [str(Path(folder).resolve()) for folder in (".", project)]
    for target in targets:
        import_target(target)


def import_target(target: str) -> ModuleType:
    """A user's module, by its name or by its `.py` file."""
    with _loading(target):
        if is_python_file(target):
            return import_file(Path(target))
        return importlib.import_module(target)


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {what}: {type(error).__name__}: {error}") from error


def _register(loaded: Any) -> None:
    """A module has registered its own."""
    if isinstance(loaded, ModuleType):
        return
    known = [REGISTRY.find(name) for name in REGISTRY.names()]
    for operator in loaded if isinstance(loaded, list | tuple) else [loaded]:
        if operator not in known:
            REGISTRY.register(operator)


def import_file(given: Path) -> ModuleType:
    path = given.resolve()
    for module in list(sys.modules.values()):
        if getattr(module, "__file__", None) == str(path):
            return module
    name = f"gpuops_loaded_{len(sys.modules)}" if path.stem in sys.modules else path.stem
    loader = SourceFileLoader(name, str(path))  # Python itself knows only a lower-case suffix
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None:
        raise ImportError("it is not a Python module")
    sys.path.append(str(path.parent))  # for the modules beside it
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def select_operators(patterns: Sequence[str]) -> list[Operator]:
    """Each pattern must match something. Without any, all operators are chosen."""
    names, chosen = REGISTRY.names(), set()
    for pattern in patterns or ["*"]:
        matches = [name for name in names if fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise UsageError(f"no operator matches {pattern!r}; {suggestion(pattern, names)}")
        chosen.update(matches)
    return [REGISTRY.find(name) for name in sorted(chosen)]


def supported_dtypes(operators: Sequence[Operator], names: Sequence[str]) -> list[DType]:
    """Refuses a dtype that none of the operators takes."""
    dtypes = list(dict.fromkeys(map(as_dtype, names)))
    for dtype in dtypes:
        if not any(dtype in operator.dtypes for operator in operators):
            raise UsageError(f"none of these operators takes {dtype}")
    return dtypes


def select_tier(name: str) -> Tier:
    if name not in TIERS:
        raise UsageError(f"unknown tier {name!r}; {suggestion(name, TIERS)}")
    return TIERS[name]


def select_cases(
    patterns: Sequence[str], tier: str, ids: Sequence[str], cases_of: CasesOf = cases_for
) -> list[Case]:
    """A case that is named by its id is found in either tier, and a glob looks in this one."""
    operators, chosen_tier = select_operators(patterns), select_tier(tier)
    globs = [id for id in ids if _WILDCARD.search(id)]
    in_tier = [op for op in operators if not ids or any(may_match(op.name, glob) for glob in globs)]
    cases = [case for operator in in_tier for case in cases_of(operator, chosen_tier)]
    if not ids:
        return cases

    known, chosen = find_cases(operators, set(ids) - set(globs), cases_of), dict[str, Case]()
    for id in ids:
        if id in globs:
            matches = {case.id: case for case in cases if fnmatch.fnmatchcase(case.id, id)}
            if not matches:
                raise UsageError(f"no case of the {tier} tier matches {id!r}")
            chosen |= matches
        elif id in known:
            chosen[id] = known[id]
        else:
            hint = suggestion(id, known) if known else "its operator is not loaded or not selected"
            raise UsageError(f"there is no case {id!r}; {hint}")
    return list(chosen.values())


def may_match(operator: str, glob: str) -> bool:
    """Whether the glob could match the id of one of that operator's cases."""
    head = _WILDCARD.split(glob)[0]
    return f"{operator}/".startswith(head) or head.startswith(f"{operator}/")


def find_cases(
    operators: Iterable[Operator], ids: Iterable[str], cases_of: CasesOf = cases_for
) -> dict[str, Case]:
    """By id, every case in either tier of those of the operators that the ids name."""
    named = {id.partition("/")[0] for id in ids}
    return {
        case.id: case
        for operator in operators
        if operator.name in named
        for case in cases_of(operator, TIERS["full"])
    }


def select_dtypes(cases: Sequence[Typed], names: Sequence[str]) -> list[Typed]:
    """Each name must match something. Without any, all cases are chosen."""
    groups = {dtype.name: (dtype,) for dtype in TENSOR_DTYPES} | _DTYPE_GROUPS
    present = {case.dtype for case in cases}
    for name in names:
        if name not in groups:
            raise UsageError(f"unknown dtype {name!r}; {suggestion(name, groups)}")
        if present.isdisjoint(groups[name]):
            raise UsageError(f"none of the selected cases is for {name}")
    wanted = {dtype for name in names for dtype in groups[name]}
    return [case for case in cases if not names or case.dtype in wanted]
