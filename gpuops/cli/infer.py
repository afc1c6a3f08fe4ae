"""`gpuops infer`: shape and dtype inference, from the command line."""

import ast
from collections.abc import Sequence
from typing import Any

from gpuops.catalog import REGISTRY
from gpuops.cli.catalog import load_users_modules
from gpuops.core.spec import TensorSpec, spec_text
from gpuops.errors import InvalidAttributeError, UsageError
from gpuops.opdef.attributes import Attr
from gpuops.opdef.inputs import Input
from gpuops.opdef.operator import Operator

_WORDS = {"true": True, "false": False, "none": None}


def infer(name: str, arguments: Sequence[str], modules: Sequence[str]) -> None:
    load_users_modules(modules)
    operator, inputs, attrs = REGISTRY.find(name), [], {}
    for argument in arguments:
        key, is_attribute, text = argument.partition("=")
        if argument.startswith("--"):
            raise UsageError(f"there is no flag {key}; an attribute is given as in axis=1")
        if not is_attribute:
            inputs.append(argument)
        elif key in attrs:
            raise UsageError(f"the attribute {key!r} is given twice")
        else:
            attrs[key] = _attribute(operator.attrs.get(key), text)
    for spec in REGISTRY.create(name, **attrs).infer(*_inputs(operator, inputs)):
        stored = spec.as_stored()
        note = "" if stored.shape == spec.shape else f" stored as {spec_text(stored)}"
        print(spec_text(spec) + note)


def _inputs(operator: Operator, words: Sequence[str]) -> list[Any]:
    rest, inputs = list(words), list[Any]()
    for position, declared in enumerate(operator.inputs):
        if declared.kind == "list" and rest:
            count = _list_length(rest, operator.inputs[position + 1 :])
            inputs.append([TensorSpec.parse(rest.pop(0)) for _ in range(count)])
        elif rest:
            inputs.append(_input(declared, rest.pop(0)))
    return [*inputs, *rest]  # the operator refuses any that are left over


def _list_length(words: Sequence[str], later: Sequence[Input]) -> int:
    """All that the required inputs leave, unless a constant's numbers show that it ends sooner."""
    count = len(words) - sum(declared.kind != "optional" for declared in later)
    numbers = [position for position, word in enumerate(words) if ":" not in word]
    constants = [position for position, declared in enumerate(later) if declared.kind == "constant"]
    if numbers and constants:
        count = min(count, numbers[0] - constants[0])
    return max(count, 1)


def _input(declared: Input, word: str) -> Any:
    is_literal = declared.kind == "constant" and ":" not in word
    return _literal(word) if is_literal else TensorSpec.parse(word)


def _attribute(declared: Attr | None, text: str) -> Any:
    """The first reading that the attribute takes, so that `axes=0` can be a list of one."""
    value = _literal(text)
    for reading in (value, [value], text) if declared else ():
        try:
            return declared and declared.accept(reading, "")
        except InvalidAttributeError:
            continue
    return value


def _literal(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for read in (ast.literal_eval, float):
        try:
            return read(text)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            continue
    return text
