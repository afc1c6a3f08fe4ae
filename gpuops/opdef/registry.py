"""Operators by name."""

from collections.abc import Callable, Collection, Iterable

from gpuops.errors import UnknownOperatorError, UsageError, suggestion
from gpuops.opdef.op import Op
from gpuops.opdef.operator import Operator


class Registry:
    """A built-in operator whose name is not `reserved` gives way to a user's of that name."""

    def __init__(self, built_in: Iterable[Operator] = (), reserved: Collection[str] = ()) -> None:
        self._operators: dict[str, Operator] = {}
        self.on_register: list[Callable[[str], object]] = []  # for those who cache by name
        self._replaceable: set[Operator] = set()
        for operator in built_in:
            self.register(operator)
        self._replaceable = {op for name, op in self._operators.items() if name not in reserved}

    def register(self, operator: Operator) -> Operator:
        """Makes an operator known to `create`, to `gpuops.ops` and to the suite."""
        if not isinstance(operator, Operator):
            raise UsageError(f"register takes an Operator or an Elementwise, not {operator!r}")
        if (holder := self._operators.get(operator.name)) and holder not in self._replaceable:
            raise UsageError(f"an operator named {operator.name!r} is already registered")
        self._operators[operator.name] = operator
        for notify in self.on_register:
            notify(operator.name)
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
