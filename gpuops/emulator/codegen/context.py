"""The lowering context: one instruction's modifiers to claim, and operands to read and write."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpuops.emulator.codegen.special_registers import special_register
from gpuops.emulator.codegen.thread import ThreadFunction
from gpuops.emulator.native.abi import Rights
from gpuops.emulator.native.ir import BOOL, F32, F64, U64, Block, Type, Value, integer
from gpuops.emulator.native.sites import Semantics, Site, Strength
from gpuops.emulator.ptx.operands import members, parse_address, parse_literal
from gpuops.emulator.ptx.syntax import (
    Function,
    Instruction,
    Label,
    Location,
    Scope,
    UnsupportedPtx,
    Variable,
)

INTEGER_TYPES = {
    f"{kind}{bits}": integer(bits, signed=kind == "s") for kind in "bus" for bits in (8, 16, 32, 64)
}
# What instructions that only move bits make of each type.
PLAIN_TYPES = INTEGER_TYPES | {"pred": BOOL, "f32": F32, "f64": F64, "b128": integer(128)}


@dataclass(eq=False)
class Frame:
    """One inlined call of a function, with registers and labels of its own."""

    function: Function
    exit: Block
    call_site: Location = ()
    arguments: dict[Variable, Variable] = field(default_factory=dict)  # formal -> the caller's
    blocks: dict[Label, Block] = field(default_factory=dict)
    passed: dict[Label, int] = field(default_factory=dict)  # with the count of polls so far


class LoweringContext:
    def __init__(self, target: ThreadFunction, frame: Frame, instruction: Instruction) -> None:
        self.target, self.code, self.frame = target, target.code, frame
        self.scope, self.operands = instruction.scope, instruction.operands
        self.mnemonic = instruction.mnemonic
        self.opcode, *self.modifiers = instruction.mnemonic.split(".")
        self.location = instruction.location + frame.call_site

    # Modifiers. One that is still unclaimed after the lowering is an error.

    def option(self, *choices: str) -> str | None:
        """Claims the first modifier that is among `choices`."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def flag(self, name: str) -> bool:
        return self.option(name) is not None

    def choice(self, *choices: str) -> str:
        if found := self.option(*choices):
            return found
        raise UnsupportedPtx(f"the CPU device runs it only with .{', .'.join(choices)}")

    def ignore(self, *harmless: str) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if modifier not in harmless]

    def integer_type(self) -> Type:
        return INTEGER_TYPES[self.choice(*INTEGER_TYPES)]

    def plain_type(self) -> Type:
        return PLAIN_TYPES[self.choice(*PLAIN_TYPES)]

    # Operands, by position or by text.

    def _text(self, operand: int | str) -> str:
        return self.operands[operand] if isinstance(operand, int) else operand

    def parts(self, operand: int) -> list[str]:
        return members(self.operands[operand])

    def register_key(self, name: str) -> tuple[Frame, Scope, str] | None:
        register = self.scope.find_register(name)
        return register and (self.frame, register[0], name)

    def variable(self, name: str) -> Variable | None:
        found = self.scope.find_variable(name)
        return found and self.frame.arguments.get(found, found)

    def read(self, operand: int | str, type: Type) -> Value:
        text = self._text(operand)
        if text.startswith("!") and type.bits == 1:
            return ~self.read(text[1:], type)
        bits = self._bits(text, type)
        return bits.to(integer(type.bits)).view(type)

    def sources(self, *types: Type) -> list[Value]:
        """Reads all the operands after the first."""
        if len(self.operands) != 1 + len(types):
            raise UnsupportedPtx(f"only its form with {1 + len(types)} operands is supported")
        return [self.read(position, type) for position, type in enumerate(types, start=1)]

    def _bits(self, text: str, type: Type) -> Value:
        if register := self.scope.find_register(text):
            scope, bits = register
            return self.target.registers.read((self.frame, scope, text), integer(bits))
        if (literal := parse_literal(text, type.bits, type.kind == "f")) is not None:
            return self.code.constant(integer(type.bits), literal)
        if (special := special_register(self.target, text)) is not None:
            return special
        name, offset = parse_address(text)
        if variable := self.variable(name):
            return self.target.address_of(variable) + offset
        raise UnsupportedPtx(f"the operand {text} is not supported")

    def write(self, operand: int | str, value: Value) -> None:
        """A register wider than the value gets it extended by its signedness."""
        text = self._text(operand)
        if text == "_":
            return
        if not (register := self.scope.find_register(text)):
            raise UnsupportedPtx(f"the destination {text} is not supported")
        scope, bits = register
        if value.type.kind == "f":
            value = value.view(integer(value.type.bits))
        self.target.registers.write((self.frame, scope, text), value.to(integer(bits)))

    def address(self, operand: int) -> Value:
        name, offset = parse_address(self.operands[operand])
        base = self._bits(name, U64)
        # A 32-bit address wraps in 32 bits.
        return (base + offset if offset else base).to(U64)

    def pointer(
        self,
        operand: int,
        size: int,
        needs: Rights,
        strength: Strength = Strength.PLAIN,
        semantics: Semantics = Semantics.NONE,
        updates: bool = False,
    ) -> Value:
        """The checked host pointer for `[base+offset]`."""
        name, offset = parse_address(self.operands[operand])
        variable = self.variable(name) if needs == Rights.PARAM else None
        if variable in self.target.parameters and variable and 0 <= offset <= variable.size - size:
            return self.target.parameter_pointer(variable, offset)  # checked here and now
        site = Site(
            self.location,
            size=size,
            needs=needs,
            strength=strength,
            updates=updates,
            semantics=semantics,
        )
        return self.target.access(self.address(operand), site)

    def label(self, name: str) -> Label:
        return Label(name, self.scope.find_label(name))
