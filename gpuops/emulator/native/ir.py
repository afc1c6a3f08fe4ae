"""Writes LLVM IR as text, from Python expressions: `(a >> 16) & 0xFFFF` emits two instructions.

A value knows whether it is signed, so one operator serves unsigned, signed and float operands.
On a vector it acts on each lane, and a scalar on its right is repeated to fit.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple


class Type(NamedTuple):
    kind: str  # "u", "s", "f", or "p" for a host pointer
    bits: int
    llvm: str
    lanes: int = 1

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.kind == "s" else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1


@cache
def integer(bits: int, signed: bool = False) -> Type:
    return Type("s" if signed else "u", bits, f"i{bits}")


@cache
def vector(type: Type, lanes: int) -> Type:
    is_done = lanes in (1, type.lanes)
    return type if is_done else Type(type.kind, type.bits, f"<{lanes} x {type.llvm}>", lanes)


BOOL, U8, U16, U32, U64, U128 = (integer(bits) for bits in (1, 8, 16, 32, 64, 128))
S32, S64 = integer(32, signed=True), integer(64, signed=True)
F32, F64 = Type("f", 32, "float"), Type("f", 64, "double")
POINTER = Type("p", 64, "ptr")
VOID = Type("v", 0, "void")


class Value:
    __slots__ = ("code", "name", "twin", "type")

    def __init__(self, code: Builder, type: Type, name: str, twin: str = "") -> None:
        self.code, self.type, self.name = code, type, name
        self.twin = twin  # the name of the float that this integer was cast from, or the reverse

    def __str__(self) -> str:
        return f"{self.type.llvm} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("this value is known only when the kernel runs; use select() or when()")

    def like(self, other: ValueLike) -> Value:
        if not isinstance(other, Value):
            return self.code.constant(self.type, other)
        return other if other.type.lanes >= self.type.lanes else other.splat(self.type.lanes)

    def splat(self, lanes: int) -> Value:
        type = vector(self.type, lanes)
        first = self.code.emit(type, f"insertelement {type.llvm} poison, {self}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.code.emit(type, f"shufflevector {first}, {type.llvm} poison, {mask}")

    def _apply(
        self, other: ValueLike, unsigned: str, signed: str = "", floating: str = ""
    ) -> Value:
        opcode = {"s": signed or unsigned, "f": floating}.get(self.type.kind, unsigned)
        result = vector(BOOL, self.type.lanes) if "cmp" in opcode else self.type
        return self.code.emit(result, f"{opcode} {self}, {self.like(other).name}")

    def __add__(self, other: ValueLike) -> Value:
        return self._apply(other, "add", floating="fadd")

    def __sub__(self, other: ValueLike) -> Value:
        return self._apply(other, "sub", floating="fsub")

    def __mul__(self, other: ValueLike) -> Value:
        return self._apply(other, "mul", floating="fmul")

    def __truediv__(self, other: ValueLike) -> Value:
        return self._apply(other, "udiv", "sdiv", "fdiv")

    def __mod__(self, other: ValueLike) -> Value:
        return self._apply(other, "urem", "srem")

    def __and__(self, other: ValueLike) -> Value:
        return self._apply(other, "and")

    def __or__(self, other: ValueLike) -> Value:
        return self._apply(other, "or")

    def __xor__(self, other: ValueLike) -> Value:
        return self._apply(other, "xor")

    def __lshift__(self, other: ValueLike) -> Value:
        """Like `>>`, undefined for a count of the type's width or more."""
        return self._apply(other, "shl")

    def __rshift__(self, other: ValueLike) -> Value:
        return self._apply(other, "lshr", "ashr")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.like(-0.0 if self.type.kind == "f" else 0) - self

    def __lt__(self, other: ValueLike) -> Value:
        return self._apply(other, "icmp ult", "icmp slt", "fcmp olt")

    def __le__(self, other: ValueLike) -> Value:
        return self._apply(other, "icmp ule", "icmp sle", "fcmp ole")

    def __gt__(self, other: ValueLike) -> Value:
        return self._apply(other, "icmp ugt", "icmp sgt", "fcmp ogt")

    def __ge__(self, other: ValueLike) -> Value:
        return self._apply(other, "icmp uge", "icmp sge", "fcmp oge")

    def equals(self, other: ValueLike) -> Value:
        return self._apply(other, "icmp eq", floating="fcmp oeq")

    def differs(self, other: ValueLike) -> Value:
        """Like the other comparisons, false for NaN."""
        return self._apply(other, "icmp ne", floating="fcmp one")

    def is_nan(self) -> Value:
        return self._apply(self, "", floating="fcmp uno")

    def select(self, if_true: ValueLike, if_false: ValueLike) -> Value:
        is_typed = isinstance(if_true, Value) and if_true.type.lanes >= self.type.lanes
        model = if_true if is_typed else if_false
        assert isinstance(model, Value), "one choice must give the type"
        choices = f"{model.like(if_true)}, {model.like(if_false)}"
        return self.code.emit(model.type, f"select {self}, {choices}")

    def at_most(self, other: ValueLike) -> Value:
        return (self > other).select(other, self)

    def at_least(self, other: ValueLike) -> Value:
        return (self < other).select(other, self)

    def to(self, type: Type) -> Value:
        """Converts the value: extends by its own signedness, truncates, or rounds to nearest."""
        type = vector(type, self.type.lanes)
        if type.llvm == self.type.llvm:
            return Value(self.code, type, self.name, self.twin)
        widens = type.bits > self.type.bits
        if self.type.kind == type.kind == "f":
            opcode = "fpext" if widens else "fptrunc"
        elif self.type.kind == "f":
            opcode = f"fpto{type.kind}i"  # undefined unless it fits
        elif type.kind == "f":
            opcode = f"{self.type.kind}itofp"
        else:
            opcode = "trunc" if not widens else "sext" if self.type.kind == "s" else "zext"
        return self.code.emit(type, f"{opcode} {self} to {type.llvm}")

    def view(self, type: Type) -> Value:
        """The same bits as another type."""
        type = vector(type, self.type.lanes)
        if type.llvm == self.type.llvm:
            return Value(self.code, type, self.name, self.twin)
        name = self.twin or self.code.emit(type, f"bitcast {self} to {type.llvm}").name
        return Value(self.code, type, name, self.name)

    def intrinsic(self, name: str, *others: Value) -> Value:
        kind, bits, _, lanes = self.type
        suffix = f"v{lanes}" * (lanes > 1) + f"{'f' if kind == 'f' else 'i'}{bits}"
        return self.code.call(self.type, f"llvm.{name}.{suffix}", self, *others)

    def leading_zeros(self) -> Value:
        return self.intrinsic("ctlz", self.code.constant(BOOL, 0))

    def trailing_zeros(self) -> Value:
        return self.intrinsic("cttz", self.code.constant(BOOL, 0))

    def offset(self, count: Value | int) -> Value:
        """This pointer, `count` bytes further on."""
        distance = count if isinstance(count, Value) else f"i64 {count}"
        return self.code.emit(POINTER, f"getelementptr i8, {self}, {distance}")

    def load(self, type: Type, volatile: bool = False) -> Value:
        return self.code.emit(type, f"load{' volatile' * volatile} {type.llvm}, {self}, align 1")

    def store(self, value: Value, volatile: bool = False) -> None:
        self.code.do(f"store{' volatile' * volatile} {value}, {self}, align 1")

    def fill(self, byte: int, size: Value) -> None:
        filling, is_volatile = self.code.constant(U8, byte), self.code.constant(BOOL, 0)
        self.code.call(VOID, "llvm.memset.p0.i64", self, filling, size, is_volatile)

    def copy_from(self, source: Value, size: Value | int) -> None:
        count = size if isinstance(size, Value) else self.code.constant(U64, size)
        is_volatile = self.code.constant(BOOL, 0)
        self.code.call(VOID, "llvm.memcpy.p0.p0.i64", self, source, count, is_volatile)


ValueLike = Value | int | float


class Cell(NamedTuple):
    """A variable that can be assigned again."""

    address: Value
    type: Type

    def get(self) -> Value:
        return self.address.load(self.type)

    def set(self, value: ValueLike) -> None:
        code = self.address.code
        self.address.store(value if isinstance(value, Value) else code.constant(self.type, value))


@dataclass(eq=False)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)
    ending: str = "unreachable"
    successors: Sequence[Block] = ()
    continues: Block | None = None  # its only predecessor, which no other block continues


class Builder:
    """One function under construction. Instructions go to the end of `block`."""

    def __init__(self, name: str, result: Type, parameters: Sequence[Type]) -> None:
        self.name, self.result = name, result
        self.arguments = [Value(self, type, f"%a{i}") for i, type in enumerate(parameters)]
        self.declarations: dict[str, str] = {}
        self.linkage, self.attributes = "external", "nounwind"
        self.blocks: list[Block] = []
        self.entry = self.block = self.new_block()
        self._cells: list[str] = []
        self._values = 0

    def constant(self, type: Type, value: float) -> Value:
        if type.kind == "f":
            text = "0x" + struct.pack(">d", value).hex()
        else:
            text = "null" if type.kind == "p" else str(int(value) % (1 << type.bits))
        if type.lanes > 1:
            text = f"splat ({type.llvm[:-1].partition(' x ')[2]} {text})"
        return Value(self, type, text)

    @property
    def is_straight(self) -> bool:
        """Whether it is one block with no cells, whose lines could stand in any function."""
        return len(self.blocks) == 1 and not self._cells

    def unique_name(self) -> str:
        self._values += 1
        return f"%v{self._values}"

    def emit(self, type: Type, text: str) -> Value:
        name = self.unique_name()
        self.block.lines.append(f"{name} = {text}")
        return Value(self, type, name)

    def do(self, text: str) -> None:
        self.block.lines.append(text)

    def cell(self, type: Type, initial: ValueLike | None = None) -> Cell:
        cell = Cell(Value(self, POINTER, self.unique_name()), type)
        self._cells.append(f"{cell.address.name} = alloca {type.llvm}")
        if initial is not None:
            cell.set(initial)
        return cell

    def array(self, size: int) -> Value:
        """A pointer to that many bytes of the stack."""
        address = Value(self, POINTER, self.unique_name())
        self._cells.append(f"{address.name} = alloca [{size} x i8], align 64")
        return address

    def load_later(self, type: Type) -> tuple[Value, Callable[[Value, int], None]]:
        """A value, and a function that must be told the pointer and offset to load it from."""
        name, lines = self.unique_name(), self.block.lines
        position = len(lines)
        lines.append("")

        def load_from(pointer: Value, offset: int) -> None:
            source, step = pointer.name, ""
            if offset:
                source, step = (
                    f"{name}.at",
                    f"{name}.at = getelementptr i8, {pointer}, i64 {offset}\n",
                )
            lines[position] = f"{step}{name} = load {type.llvm}, ptr {source}, align 1"

        return Value(self, type, name), load_from

    def call(self, result: Type, callee: str | Value, *arguments: Value) -> Value:
        if isinstance(callee, str):
            types = ", ".join(argument.type.llvm for argument in arguments)
            self.declarations[callee] = f"declare {result.llvm} @{callee}({types})"
        target = f"@{callee}" if isinstance(callee, str) else callee.name
        text = f"call {result.llvm} {target}({', '.join(map(str, arguments))})"
        if result is not VOID:
            return self.emit(result, text)
        self.do(text)
        return Value(self, VOID, "")

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{len(self.blocks)}"))
        return self.blocks[-1]

    def _end(self, ending: str, *successors: Block, then: Block | None = None) -> None:
        """Without `then`, what follows goes to a block that nothing reaches."""
        self.block.ending, self.block.successors = ending, successors
        self.block = then or self.new_block()

    def jump(self, target: Block, then: Block | None = None) -> None:
        self._end(f"br label %{target.label}", target, then=then)

    def enter(self, target: Block) -> None:
        """Falls through to `target`, and carries on there."""
        self.jump(target, then=target)

    def jump_if(self, condition: Value, target: Block, holds: bool = True) -> None:
        rest = self.new_block()
        rest.continues = self.block
        if_true, if_false = (target, rest) if holds else (rest, target)
        ending = f"br {condition}, label %{if_true.label}, label %{if_false.label}"
        self._end(ending, target, rest, then=rest)

    def jump_unless(self, condition: Value, target: Block) -> None:
        self.jump_if(condition, target, holds=False)

    def switch(self, index: Value, targets: Sequence[Block], default: Block) -> None:
        cases = " ".join(f"{index.like(i)}, label %{to.label}" for i, to in enumerate(targets))
        self._end(f"switch {index}, label %{default.label} [{cases}]", *targets, default)

    def ret(self, value: ValueLike) -> None:
        """Returns from the function."""
        self._end(f"ret {value if isinstance(value, Value) else self.constant(self.result, value)}")

    def suspend(self, value: int) -> Block:
        """Returns. What follows goes to the block that it gives, where a later call may resume."""
        resume = self.new_block()
        self._end(f"ret {self.constant(self.result, value)}", resume, then=resume)
        return resume

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        previous, self.block = self.block, block
        yield
        self.block = previous

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        after = self.new_block()
        self.jump_unless(condition, after)
        yield
        self.enter(after)

    @contextmanager
    def loop(self) -> Iterator[Block]:
        """A loop, left by a jump to the block that it yields."""
        top, after = self.new_block(), self.new_block()
        self.enter(top)
        yield after
        self.jump(top, then=after)

    @contextmanager
    def count(self, start: ValueLike, stop: ValueLike, step: ValueLike = 1) -> Iterator[Value]:
        counter = self.cell(U64, start)
        with self.loop() as after:
            index = counter.get()
            self.jump_if(index >= stop, after)
            yield index
            counter.set(index + step)

    @contextmanager
    def each_bit(self, mask: Value) -> Iterator[Value]:
        """A loop over the positions of the bits that are set."""
        remaining = self.cell(mask.type, mask)
        with self.loop() as after:
            bits = remaining.get()
            self.jump_if(bits.equals(0), after)
            remaining.set(bits & (bits - 1))
            yield bits.trailing_zeros()

    def definition(self) -> str:
        parameters = ", ".join(map(str, self.arguments))
        heading = f"{self.linkage} {self.result.llvm} @{self.name}({parameters})"
        lines = [f"define {heading} {self.attributes} {{"]
        for block in self.blocks:
            cells = self._cells if block is self.entry else []
            lines += [f"{block.label}:", *cells, *block.lines, block.ending]
        return "\n".join([*lines, "}"])


def module_text(functions: Sequence[Builder]) -> str:
    declarations = {name: text for code in functions for name, text in code.declarations.items()}
    defined = {code.name for code in functions}
    external = [text for name, text in declarations.items() if name not in defined]
    return "\n".join([*external, *(code.definition() for code in functions)])
