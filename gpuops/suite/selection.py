"""Turns the options of a run into its cases."""

import fnmatch
import importlib
import importlib.util
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from gpuops.catalog import REGISTRY
from gpuops.core.operator import Operator
from gpuops.errors import UsageError, suggestion
from gpuops.validation.case import Case
from gpuops.validation.cases import cases_for
from gpuops.validation.shapes import TIERS


def load_modules(targets: Iterable[str]) -> None:
    """Imports each module or `.py` file once, for the operators that it registers."""
    for target in targets:
        try:
            if target.endswith(".py"):
                import_file(Path(target))
            else:
                importlib.import_module(target)
        except Exception as error:
            raise UsageError(f"cannot load {target}: {type(error).__name__}: {error}") from error


def import_file(given: Path) -> ModuleType:
    path = given.resolve()
    for module in list(sys.modules.values()):
        if getattr(module, "__file__", None) == str(path):
            return module
    name = f"gpuops_loaded_{len(sys.modules)}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python module")
    sys.path.append(str(path.parent))  # for the modules beside it
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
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


def select_cases(patterns: Sequence[str], tier: str, ids: Sequence[str]) -> list[Case]:
    """A case that is named by its id is found in either tier."""
    if tier not in TIERS:
        raise UsageError(f"unknown tier {tier!r}; {suggestion(tier, TIERS)}")
    operators = select_operators(patterns)
    if not ids:
        return [case for operator in operators for case in cases_for(operator, TIERS[tier])]

    named = {each.partition("/")[0] for each in ids}
    known = {
        case.id: case
        for operator in operators
        if operator.name in named
        for each in TIERS.values()
        for case in cases_for(operator, each)
    }
    for each in ids:
        if each not in known:
            hint = (
                suggestion(each, known) if known else "its operator is not loaded or not selected"
            )
            raise UsageError(f"there is no case {each!r}; {hint}")
    return [known[each] for each in dict.fromkeys(ids)]
