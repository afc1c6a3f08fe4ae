"""Rounding that LLVM has no instruction for: directed modes, and the 16-bit formats."""

import operator
from collections.abc import Callable
from enum import IntEnum

from gpuops.emulator.native.ir import F32, F64, S64, U16, U32, U64, VOID, Builder, Type, Value
from gpuops.emulator.native.routine import Routine, routine


class Mode(IntEnum):
    """PTX's names, with the numbers that `llvm.set.rounding` takes."""

    rz = 0
    rn = 1
    rp = 2
    rm = 3


# The operations that PTX can round in any direction: arity and formula.
ARITHMETIC: dict[str, tuple[int, Callable[..., Value]]] = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "div": (2, operator.truediv),
    "rcp": (1, lambda a: a.like(1) / a),
    "sqrt": (1, lambda a: a.intrinsic("sqrt")),
    "fma": (3, lambda a, b, c: a.intrinsic("fma", b, c)),
}


def _directed(name: str, type: Type) -> Routine:
    arity, formula = ARITHMETIC[name]

    def body(code: Builder, mode: Value, *operands: Value) -> Value:
        # LLVM moves arithmetic freely across a change of mode. Volatile accesses pin it between.
        cells = [code.cell(type, operand).address for operand in operands]
        code.call(VOID, "llvm.set.rounding", mode)
        cells[0].store(formula(*(cell.load(type, volatile=True) for cell in cells)), volatile=True)
        code.call(VOID, "llvm.set.rounding", mode.like(Mode.rn))
        return cells[0].load(type, volatile=True)

    return routine(type, U32, *[type] * arity, name=f"{name}_{type.llvm}")(body)


def _fused(type: Type) -> Routine:
    declare = routine(type, type, type, type, name=f"nearest_fma_{type.llvm}")
    return declare(lambda _, *operands: ARITHMETIC["fma"][1](*operands))


# LLVM's quick code generator lacks the instruction, and takes ten times as long over each one.
FUSED = {type: _fused(type) for type in (F32, F64)}


@routine(U64, F64, U64, U64, U32)
def narrow(
    code: Builder, value: Value, exponent_bits: Value, fraction_bits: Value, mode: Value
) -> Value:
    """Rounds a float64, once, to the bits of a smaller format."""
    bits, one = value.view(U64), code.constant(U64, 1)
    negative, exponent = bits.view(S64) < 0, (bits >> 52) & 0x7FF
    significand = (bits & (1 << 52) - 1) | (exponent.differs(0).to(U64) << 52)

    bias = (one << (exponent_bits - 1)) - 1
    new_exponent = (exponent + bias - 1023).view(S64)
    # A subnormal result drops more bits. From 54 on all are gone, and count for less than half.
    subnormal_shift = (-new_exponent + 1).at_least(0).view(U64)
    dropped = (subnormal_shift + 52 - fraction_bits).at_most(54)
    kept, rest = significand >> dropped, significand & ((one << dropped) - 1)

    nearest = mode.equals(Mode.rn)
    outward = mode.equals(negative.select(mode.like(Mode.rm), Mode.rp))
    past_half = rest + (kept & 1) > one << (dropped - 1)  # a tie goes up only from an odd value
    goes_up = nearest.select(past_half, outward & rest.differs(0))
    # The significand's leading bit adds the missing 1 to the exponent, as does a carry.
    magnitude = ((new_exponent.at_least(1) - 1).view(U64) << fraction_bits) + kept + goes_up.to(U64)

    sign_bit = one << (exponent_bits + fraction_bits)
    infinity = sign_bit - (one << fraction_bits)
    may_overflow = nearest | outward | exponent.equals(0x7FF)
    magnitude = magnitude.at_most(may_overflow.select(infinity, infinity - 1))
    return value.is_nan().select(sign_bit - 1, magnitude | negative.select(sign_bit, 0))


@routine(F32, U16)
def widen_float16(code: Builder, half: Value) -> Value:
    bits = half.to(U32)
    magnitude = bits & 0x7FFF
    subnormal = (magnitude.to(F32) * 2.0**-24).view(U32)
    rebias = (magnitude >= 0x7C00).select(bits.like(255 - 31), 127 - 15) << 23
    widened = (magnitude < 0x400).select(subnormal, (magnitude << 13) + rebias)
    return (widened | ((bits & 0x8000) << 16)).view(F32)


@routine(F64, F64, F64)
def add_to_odd(code: Builder, a: Value, b: Value) -> Value:
    """a + b, with the last bit set if inexact, so that rounding it again is as good as once."""
    total = a + b
    share_of_b = total - a
    error = (a - (total - share_of_b)) + (b - share_of_b)
    bits = total.view(U64)
    overshot = (bits ^ error.view(U64)) >> 63
    return error.differs(0).select(((bits - overshot) | 1).view(F64), total)


@routine(F32, U32, F32, F32, F32)
def directed_fma(code: Builder, mode: Value, *operands: Value) -> Value:
    """Every `expf` has one, and a change of the processor's mode takes ten times as long."""
    a, b, c = (operand.to(F64) for operand in operands)
    product = a * b  # exact
    exact = add_to_odd(code, product, c)
    exact = (exact.equals(0) & mode.equals(Mode.rm)).select(-(-product - c), exact)
    nearest = exact.to(F32)
    outward = mode.equals((exact < 0).select(mode.like(Mode.rm), Mode.rp))
    size, wanted = nearest.to(F64).intrinsic("fabs"), exact.intrinsic("fabs")
    step = (outward & (size < wanted)).to(U32) - (~outward & (size > wanted)).to(U32)
    return (nearest.view(U32) + step).view(F32)


DIRECTED = {("fma", F32): directed_fma}
DIRECTED |= {
    (name, type): _directed(name, type)
    for name in ARITHMETIC
    for type in (F32, F64)
    if (name, type) not in DIRECTED
}
