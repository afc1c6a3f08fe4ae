"""Typed attributes, checked when an operator is created."""

import math
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np

from gpuops.errors import DTypeError, InvalidAttributeError, UsageError, brief, suggestion
from gpuops.numerics.arguments import (
    as_tuple,
    not_none,
    require_functions,
    require_numbers,
    require_text,
)
from gpuops.numerics.dtypes import as_dtype

_REQUIRED: Any = object()
_MAX_ITEMS = 4096
_SCALAR_TYPES = {bool: "bool", int: "int", float: "float", str: "str", np.dtype: "dtype"}


class _WrongType(Exception):
    pass


class Attr:
    """`type` is bool, int, float, str, np.dtype, `list[T]`, or a union such as `int | None`.

    Without a default the attribute is required. Bounds and choices apply to each member of a
    list, and `check` to the whole value; none applies to None. `rule` says what `check` demands.
    The suite tries the default and each of `examples` and `choices`. Lists are kept as tuples.
    """

    def __init__(
        self,
        type: Any,
        default: Any = _REQUIRED,
        *,
        minimum: float | None = None,
        maximum: float | None = None,
        above: float | None = None,
        below: float | None = None,
        choices: Iterable[Any] = (),
        check: Callable[[Any], object] | None = None,
        rule: str = "fails its check",
        examples: Iterable[Any] = (),
        doc: str = "",
    ) -> None:
        require_numbers(**not_none(minimum=minimum, maximum=maximum, above=above, below=below))
        require_functions(**not_none(check=check))
        require_text(**not_none(rule=rule, doc=doc))
        choices, examples = as_tuple("choices", choices), as_tuple("examples", examples)
        self.type, self.type_name, self.doc = type, _type_name(type), doc
        self.required = default is _REQUIRED
        self._whole_rules = [(check, rule)] if check else []
        self._member_rules = _bounds(minimum, maximum, above, below)
        if self._member_rules and not set(_scalar_types(type)) <= {int, float}:
            raise UsageError(f"an attribute of type {self.type_name} cannot have bounds")
        allowed = tuple(map(as_dtype, choices) if np.dtype in _scalar_types(type) else choices)
        if allowed:
            names = ", ".join(str(choice) for choice in allowed)
            self._member_rules.append((allowed.__contains__, f"must be one of {names}"))

        self.default = None if self.required else self.accept(default, "the default")
        samples = [] if self.required else [self.default]
        samples += [self.accept(example, "the example") for example in examples]
        if type in _SCALAR_TYPES:
            samples += [self.accept(choice, "the choice") for choice in allowed]
        self.samples = tuple(dict.fromkeys(samples))

    @property
    def rules(self) -> list[str]:
        return [rule for _, rule in self._member_rules + self._whole_rules]

    def accept(self, given: object, subject: str) -> Any:
        """The value in its plain form, or an error about `subject`."""
        if any(islice(_items(given), _MAX_ITEMS, None)):
            raise InvalidAttributeError(f"{subject} holds more than {_MAX_ITEMS:,} items")
        try:
            value = _coerce(self.type, given)
        except _WrongType:
            raise InvalidAttributeError(
                f"{subject} must be {self.type_name}, not {brief(given)}"
            ) from None
        if value is not None:
            for holds, rule in self._member_rules:
                if not all(map(holds, _members(value))):
                    raise InvalidAttributeError(f"{subject} {rule}, but is {brief(given)}")
            for check, rule in self._whole_rules:
                if not check(value):
                    raise InvalidAttributeError(f"{subject} {rule}, but is {brief(given)}")
        return value


def resolve_attributes(
    operator: str, declared: Mapping[str, Attr], given: Mapping[str, object]
) -> Mapping[str, Any]:
    for name in given:
        if name not in declared:
            advice = suggestion(name, declared) if declared else "it takes only its inputs"
            raise InvalidAttributeError(f"{operator} has no attribute {name!r}; {advice}")
    values = {}
    for name, attr in declared.items():
        subject = f"{operator}: the attribute {name!r}"
        if name not in given and attr.required:
            raise InvalidAttributeError(f"{subject} ({attr.type_name}) is required")
        values[name] = attr.accept(given[name], subject) if name in given else attr.default
    return types.MappingProxyType(values)


def _bounds(
    minimum: float | None, maximum: float | None, above: float | None, below: float | None
) -> list[tuple[Callable[[Any], object], str]]:
    upper = "finite" if below == math.inf else f"below {below}"
    # Each test is written so that NaN fails it.
    tests: list[tuple[float | None, Callable[[Any], object], str]] = [
        (minimum, lambda value: value >= minimum, f"must be at least {minimum}"),
        (above, lambda value: value > above, f"must be above {above}"),
        (maximum, lambda value: value <= maximum, f"must be at most {maximum}"),
        (below, lambda value: value < below, f"must be {upper}"),
    ]
    return [(holds, rule) for bound, holds, rule in tests if bound is not None]


def _is_union(type: Any) -> bool:
    return typing.get_origin(type) in (types.UnionType, typing.Union)


def _type_name(type: Any) -> str:
    if type is types.NoneType:
        return "None"
    if _is_union(type):
        return " | ".join(map(_type_name, typing.get_args(type)))
    if typing.get_origin(type) is list:
        return f"list[{_type_name(typing.get_args(type)[0])}]"
    if isinstance(type, typing.Hashable) and type in _SCALAR_TYPES:
        return _SCALAR_TYPES[type]
    raise UsageError(
        f"an attribute cannot have the type {type!r}: use bool, int, float, str, np.dtype, "
        "list[...] or a union of them"
    )


def _scalar_types(type: Any) -> Iterator[Any]:
    if type in _SCALAR_TYPES:
        yield type
    for inner in typing.get_args(type):
        yield from _scalar_types(inner)


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for member in value:
            yield from _members(member)
    elif value is not None:
        yield value


def _items(value: object) -> Iterator[bool]:
    """True for each item of nested lists. It is lazy, as a range may be too long to go through."""
    lists = [value]
    while lists:
        if is_list(inner := lists.pop()):
            for item in inner:
                yield True
                lists.append(item)


def is_list(value: object) -> TypeGuard[Sequence[Any]]:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _coerce(type: Any, value: object) -> Any:
    if _is_union(type):
        for option in typing.get_args(type):
            try:
                return _coerce(option, value)
            except _WrongType:
                continue
    elif typing.get_origin(type) is list:
        if is_list(value):
            items = value.tolist() if isinstance(value, np.ndarray) else value
            return tuple(_coerce(typing.get_args(type)[0], item) for item in items)
    else:
        try:
            return _coerce_scalar(type, value)
        except (DTypeError, OverflowError):
            pass
    raise _WrongType


def _coerce_scalar(type: Any, value: object) -> Any:
    if type is np.dtype:
        return as_dtype(value)
    is_bool = isinstance(value, bool | np.bool_)
    fits = {
        types.NoneType: value is None,
        bool: is_bool,
        int: isinstance(value, Integral) and not is_bool,
        float: isinstance(value, Real) and not is_bool,
        str: isinstance(value, str),
    }
    if not fits[type]:
        raise _WrongType
    return None if value is None else type(value)
