"""Declares a native function by a Python function that emits its body."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuops.emulator.native.ir import Builder, Type, Value, ValueLike


@dataclass(frozen=True)
class Routine:
    name: str
    result: Type
    parameters: tuple[Type, ...]
    body: Callable[..., ValueLike]
    inline: bool | None = None  # None leaves it to LLVM

    def __call__(self, code: Builder, *arguments: ValueLike) -> Value:
        """Emits a call."""
        values = [
            argument if isinstance(argument, Value) else code.constant(type, argument)
            for type, argument in zip(self.parameters, arguments, strict=True)
        ]
        return code.call(self.result, self.name, *values)

    def define(self) -> Builder:
        code = Builder(self.name, self.result, self.parameters)
        if self.inline is not None:
            code.attributes += " alwaysinline" if self.inline else " noinline"
        code.ret(self.body(code, *code.arguments))
        return code


ROUTINES: list[Routine] = []


def routine(
    result: Type, *parameters: Type, name: str = "", inline: bool | None = None
) -> Callable[[Callable[..., ValueLike]], Routine]:
    def declare(body: Callable[..., ValueLike]) -> Routine:
        ROUTINES.append(
            Routine(f"gpuops_{name or body.__name__}", result, parameters, body, inline)
        )
        return ROUTINES[-1]

    return declare
