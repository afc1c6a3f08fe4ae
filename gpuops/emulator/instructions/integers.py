"""Integer arithmetic. Products and carries are worked out at twice the width."""

import operator
from collections.abc import Callable

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.formats import pack, unpack
from gpuops.emulator.native.ir import BOOL, U16, U32, Type, Value, integer

_CARRY = "carry flag"


def _doubled(type: Type) -> Type:
    return integer(2 * type.bits, signed=type.kind == "s")


def saturated(value: Value, type: Type) -> Value:
    wide = value.to(integer(2 * max(value.type.bits, type.bits), signed=True))
    return wide.at_least(type.lowest).at_most(type.highest).to(type)


def _finish_sum(ctx: LoweringContext, a: Value, b: Value, subtract: bool = False) -> None:
    """Writes a + b or a - b, with whatever saturation and carries the instruction asks for."""
    type, registers = a.type, ctx.target.registers
    carries_in, carries_out = ctx.opcode.endswith("c"), ctx.flag("cc")
    saturates = ctx.flag("sat")
    if carries_in or carries_out:
        a, b = (term.view(integer(type.bits)) for term in (a, b))
    if carries_in or carries_out or saturates:
        a, b = (term.to(_doubled(type)) for term in (a, b))
    if carries_in:
        b += (registers.read(_CARRY, BOOL) ^ subtract).to(b.type)
    total = a - b if subtract else a + b
    if carries_out:
        # A subtraction sets the flag when it does not borrow. The ISA reads the other way, but
        # NVRTC's 128-bit division feeds it to `addc`, and works only so.
        registers.write(_CARRY, (total >> type.bits).to(BOOL) ^ subtract)
    ctx.write(0, saturated(total, type) if saturates else total.to(type))


def _in_pairs(ctx: LoweringContext, formula: Callable[[Value, Value], Value]) -> bool:
    """Does an instruction on two 16-bit lanes, if it is one."""
    if name := ctx.option("s16x2", "u16x2"):
        lane = integer(16, signed=name == "s16x2")
        pairs = zip(*(unpack(word, 2) for word in ctx.sources(U32, U32)), strict=True)
        ctx.write(0, pack([formula(a.view(lane), b.view(lane)).view(U16) for a, b in pairs]))
    return name is not None


@lowers("add", "addc", "sub", "subc")
def add(ctx: LoweringContext) -> None:
    if ctx.opcode == "add" and _in_pairs(ctx, operator.add):
        return
    type = ctx.integer_type()
    a, b = ctx.sources(type, type)
    _finish_sum(ctx, a, b, subtract=ctx.opcode.startswith("sub"))


@lowers("mul", "mad", "madc", "mul24", "mad24")
def multiply(ctx: LoweringContext) -> None:
    type, part = ctx.integer_type(), ctx.choice("lo", "hi", "wide")
    a, b, high_shift = ctx.read(1, type), ctx.read(2, type), type.bits
    if ctx.opcode.endswith("24"):
        a, b, high_shift = a << 8 >> 8, b << 8 >> 8, 16
    if part == "lo":
        product = a * b
    else:
        product = a.to(_doubled(type)) * b.to(_doubled(type))
        if part == "hi":
            product = (product >> high_shift).to(type)
    if ctx.opcode.startswith("mul"):
        ctx.write(0, product)
    else:
        _finish_sum(ctx, product, ctx.read(3, product.type))


@lowers("div", "rem")
def divide(ctx: LoweringContext) -> None:
    """Never traps. PTX leaves the result for a zero divisor open: here it has every bit set."""
    type = ctx.integer_type()
    a, b = ctx.sources(type, type)
    by_zero = would_trap = b.equals(0)
    if type.kind == "s":
        would_trap |= a.equals(type.lowest) & b.equals(-1)  # dividing by 1 gives the wrapped result
    divisor = would_trap.select(1, b)
    ctx.write(0, by_zero.select(-1, a / divisor if ctx.opcode == "div" else a % divisor))


@lowers("abs", "neg")
def change_sign(ctx: LoweringContext) -> None:
    (a,) = ctx.sources(ctx.integer_type())
    ctx.write(0, -a if ctx.opcode == "neg" else (a < 0).select(-a, a))


@lowers("min", "max")
def extremum(ctx: LoweringContext) -> None:
    rectifies = ctx.flag("relu")

    def choose(a: Value, b: Value) -> Value:
        result = a.at_most(b) if ctx.opcode == "min" else a.at_least(b)
        return result.at_least(0) if rectifies else result

    if not _in_pairs(ctx, choose):
        type = ctx.integer_type()
        ctx.write(0, choose(*ctx.sources(type, type)))


@lowers("sad")
def sum_of_absolute_differences(ctx: LoweringContext) -> None:
    type = ctx.integer_type()
    a, b, c = ctx.sources(type, type, type)
    ctx.write(0, c + (a < b).select(b - a, a - b))


@lowers("dp4a", "dp2a")
def dot_product(ctx: LoweringContext) -> None:
    a_type, b_type = ctx.integer_type(), ctx.integer_type()
    a, b, total = ctx.sources(U32, U32, U32)
    lefts, rights = unpack(a, 4), unpack(b, 4)
    if ctx.opcode == "dp2a":
        lefts, rights = unpack(a, 2), rights[:2] if ctx.choice("lo", "hi") == "lo" else rights[2:]
    for left, right in zip(lefts, rights, strict=True):
        total += extended(left, a_type) * extended(right, b_type)
    ctx.write(0, total)


def extended(part: Value, type: Type) -> Value:
    return part.view(integer(part.type.bits, signed=type.kind == "s")).to(U32)
