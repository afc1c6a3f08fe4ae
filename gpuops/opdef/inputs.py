"""An operator's inputs as it declares them, and as the suite's cases fill them."""

import keyword
import re
from collections.abc import Iterable
from typing import Any, Literal, get_args

from gpuops.errors import UsageError, suggestion
from gpuops.numerics.arguments import require_type
from gpuops.numerics.distributions import Distribution
from gpuops.numerics.dtypes import DType, as_dtype

InputKind = Literal["tensor", "optional", "list", "constant"]
_KINDS = get_args(InputKind)


class Input:
    """An input with dtypes of its own, as a mask has, a domain of its own, or another `kind`.

    An "optional" one may be None or left out. A "list" holds one tensor or more. A "constant"
    holds whole numbers on the host, which the shape rule can read.
    """

    def __init__(
        self,
        name: str,
        *,
        dtypes: Iterable[object] = (),
        domain: Distribution | None = None,
        kind: InputKind = "tensor",
    ) -> None:
        self.name, self.dtypes, self.domain = as_name(name), as_dtypes(dtypes), domain
        if not isinstance(kind, str) or kind not in _KINDS:
            raise UsageError(f"{name} has the kind {kind!r}; {suggestion(kind, _KINDS)}")
        require_type(
            Distribution | None, "a distribution, such as gpuops.uniform(1, 5)", domain=domain
        )
        self.kind = kind

    @property
    def takes_shared_dtype(self) -> bool:
        return not self.dtypes and self.kind != "constant"


class Setup:
    """For the suite: a shape for each input, with attributes that make sense only for those.

    A list input takes a list of shapes, a constant its value, and an optional one may take None.
    """

    def __init__(self, /, *inputs: Any, **attrs: Any) -> None:
        self.inputs, self.attrs = inputs, attrs

    def __repr__(self) -> str:
        attrs = (f"{name}={value!r}" for name, value in self.attrs.items())
        return f"Setup({', '.join([*map(repr, self.inputs), *attrs])})"


def as_name(name: object) -> str:
    """Names go into Python signatures, CUDA source and case ids, so they must be plain."""
    if isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        if keyword.iskeyword(name):
            raise UsageError(f"{name!r} is a Python keyword, so it cannot be a name")
        return name
    raise UsageError(f"{name!r} is not a name: use a letter, then letters, digits and underscores")


def as_dtypes(given: Iterable[object]) -> tuple[DType, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UsageError(f"dtypes must be a list, such as ['float32'], not {given!r}")
    return tuple(dict.fromkeys(map(as_dtype, given)))
