"""Operators by name."""

from collections.abc import Iterable

from gpuops.errors import UnknownOperatorError, UsageError, suggestion
from gpuops.opdef.op import Op
from gpuops.opdef.operator import Operator


class Registry:
    def __init__(self, operators: Iterable[Operator] = ()) -> None:
        self._operators: dict[str, Operator] = {}
        for operator in operators:
            self.register(operator)

    def register(self, operator: Operator) -> Operator:
        """Makes an operator known to `create`, to `gpuops.ops` and to the suite."""
        if not isinstance(operator, Operator):
            raise UsageError(f"register takes an Operator or an Elementwise, not {operator!r}")
        if operator.name in self._operators:
            raise UsageError(f"an operator named {operator.name!r} is already registered")
        self._operators[operator.name] = operator
        return operator

    def names(self) -> list[str]:
        """The names of all operators, sorted."""
        return sorted(self._operators)

    def find(self, name: str) -> Operator:
        if not isinstance(name, str) or name not in self._operators:
            raise UnknownOperatorError(
                f"unknown operator {name!r}; {suggestion(name, self.names())}"
            )
        return self._operators[name]

    def create(self, name: str, /, **attrs: object) -> Op:
        """The operator of that name, with its attributes checked."""
        return Op(self.find(name), attrs)
