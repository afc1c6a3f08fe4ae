"""Checks of the types of public arguments, so that a wrong one is named where it is given."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from gpuops.errors import UsageError, brief
from gpuops.numerics.dtypes import ML_TYPES

Item = TypeVar("Item")


def require_type(types: Any, description: str, /, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, types):
            raise UsageError(f"{name} must be {description}, not {brief(value)}")


def require_text(**arguments: object) -> None:
    require_type(str, "a string", **arguments)


def require_flags(**arguments: object) -> None:
    require_type((int, np.bool_, np.integer, type(None)), "True or False", **arguments)


def require_numbers(**arguments: object) -> None:
    """An array of rank 0 will do."""
    scalars = {
        name: value[()] if isinstance(value, np.ndarray) else value
        for name, value in arguments.items()
    }
    require_type((Real, np.bool_, *ML_TYPES), "a real number", **scalars)


def require_functions(**arguments: object) -> None:
    for name, value in arguments.items():
        if not callable(value):
            raise UsageError(f"{name} must be a function, not {brief(value)}")


def not_none(**arguments: object) -> dict[str, object]:
    """Those that are not None."""
    return {name: value for name, value in arguments.items() if value is not None}


def as_tuple(name: str, items: Iterable[Item]) -> tuple[Item, ...]:
    try:
        iterator = iter(items)
    except TypeError:
        raise UsageError(f"{name} must be a list, not {brief(items)}") from None
    return tuple(iterator)


def as_dict(name: str, items: Mapping[str, Item] | None) -> dict[str, Item]:
    try:
        return {} if items is None else dict(items)
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be a dict, not {brief(items)}") from None
