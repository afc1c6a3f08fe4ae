"""What a PTX module is made of."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import NamedTuple

from gpuops.errors import DeviceError

FLOAT_TYPES = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")


class UnsupportedPtx(DeviceError):
    """PTX that the emulator does not run. Guessing would give wrong numbers silently."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


class SourceLine(NamedTuple):
    file: str
    line: int


# The line itself, then each line that it was inlined into or called from.
Location = tuple[SourceLine, ...]
PTX_TEXT = "<ptx>"  # as a line's file: the PTX itself


def ptx_line(number: int) -> Location:
    return (SourceLine(PTX_TEXT, number),)


@dataclass(frozen=True)
class Variable:
    name: str
    space: str  # global, const, shared, local or param
    size: int  # 0 for `extern __shared__`, which the launch sizes
    owner: str = ""  # the function that declares it, if any. It tells namesakes apart.
    data: bytes = b""  # the start of its initial value; the rest is zero
    pointers: tuple[tuple[int, str, int], ...] = ()  # in that value: offset, target, addend
    alignment: int = 1  # as declared


@lru_cache(maxsize=1 << 16)
def _family_and_number(name: str) -> tuple[str, int]:
    """%r12 is number 12 of %r. A name that can be in no family is in ""."""
    family = name.rstrip("0123456789")
    digits = name[len(family) :]
    return (family, int(digits)) if re.fullmatch(r"0|[1-9]\d{0,9}", digits) else ("", 0)


@dataclass(eq=False)
class Scope:
    """A pair of braces. Inline assembly opens its own, and reuses the names outside."""

    parent: Scope | None = None
    registers: dict[str, int] = field(default_factory=dict)  # name -> bits
    register_families: dict[str, int] = field(default_factory=dict)  # %r<9> as "%r" -> bits
    family_sizes: dict[str, int] = field(default_factory=dict)  # 9, unless it has no end
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    jump_tables: dict[str, list[str]] = field(default_factory=dict)

    def find_register(self, name: str) -> tuple[Scope, int] | None:
        family, number = _family_and_number(name)
        scope: Scope | None = self
        while scope:
            if name in scope.registers:
                return scope, scope.registers[name]
            if family in scope.register_families and number < scope.family_sizes.get(family, inf):
                return scope, scope.register_families[family]
            if name in scope.variables:
                return None
            scope = scope.parent
        return None

    def find_variable(self, name: str) -> Variable | None:
        scope = self
        while name not in scope.variables and scope.parent:
            scope = scope.parent
        return scope.variables.get(name)

    def find_label(self, name: str) -> Scope:
        scope = self
        while name not in scope.labels:
            if scope.parent is None:
                raise UnsupportedPtx(f"the label {name} is not defined")
            scope = scope.parent
        return scope


class Label(NamedTuple):
    name: str
    scope: Scope


class Instruction(NamedTuple):
    mnemonic: str  # the opcode with its modifiers
    operands: list[str]
    guard: str | None  # "%p1" or "!%p1"
    scope: Scope
    location: Location
    line: int = 0  # of the PTX, unless a pass made it

    @property
    def place(self) -> Location:
        """For a complaint about the instruction itself: its own line, and then its source's."""
        own = ptx_line(self.line) if self.line else ()
        return own if own == self.location else own + self.location

    @property
    def opcode(self) -> str:
        return self.mnemonic.partition(".")[0]

    @property
    def modifiers(self) -> list[str]:
        return self.mnemonic.split(".")[1:]

    @property
    def float_type(self) -> str:
        return next((modifier for modifier in self.modifiers if modifier in FLOAT_TYPES), "")


@dataclass
class Function:
    name: str
    parameters: list[Variable]
    results: list[Variable]
    body: list[Label | Instruction]
    is_kernel: bool = False
    scope: Scope = field(default_factory=Scope)
    register_formals: dict[Variable, str] = field(default_factory=dict)  # a stand-in for each
    first_uses: dict[str, Instruction] = field(default_factory=dict)  # of each mnemonic, as parsed

    @property
    def formals(self) -> list[Variable]:
        """In the order of a call's operands."""
        return self.results + self.parameters

    @property
    def instructions(self) -> list[Instruction]:
        return [statement for statement in self.body if isinstance(statement, Instruction)]


@dataclass
class Module:
    scope: Scope
    functions: dict[str, Function]
    capability: int | None = None  # of its `.target`
