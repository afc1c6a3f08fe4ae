"""PTX's float formats: from a register's bits to a value that LLVM computes with, and back."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.native.ir import F32, F64, U32, Type, Value, integer
from gpuops.emulator.runtime.rounding import Mode, narrow, widen_float16


class FloatFormat(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    lanes: int = 1  # f16x2 packs two values in a register

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def native(self) -> Type:
        """The LLVM type that holds every value of this format."""
        return F64 if self.bits == 64 else F32

    def read(self, ctx: LoweringContext, operand: int | str, flush: bool = False) -> list[Value]:
        """The bits of each lane."""
        packed = integer(self.bits * self.lanes)
        whole = ctx.read(operand, packed if self.bits == 16 else self.native).view(packed)
        return [self.flushed(lane) if flush else lane for lane in unpack(whole, self.lanes)]

    def flushed(self, bits: Value) -> Value:
        subnormal = (bits & self.sign - 1) < 1 << self.fraction_bits
        return subnormal.select(bits & self.sign, bits)

    def decode(self, bits: Value) -> Value:
        if self.bits > 16:
            return bits.view(self.native)
        if self.exponent_bits == 8:
            return (bits.to(U32) << 16).view(F32)
        return widen_float16(bits.code, bits)

    def encode(self, value: Value, mode: Mode = Mode.rn) -> Value:
        """Rounds once. Below 64 bits any NaN becomes the one that GPUs produce."""
        raw = integer(self.bits)
        if self.bits == 64:
            return value.to(F64).view(raw)
        if self.bits == 32 and (mode is Mode.rn or value.type is F32):
            nan = value.code.constant(raw, self.sign - 1).view(F32)
            return value.is_nan().select(nan, value.to(F32)).view(raw)
        bits = narrow(value.code, value.to(F64), self.exponent_bits, self.fraction_bits, mode)
        return bits.to(raw)


FLOAT32, FLOAT64 = FloatFormat(8, 23), FloatFormat(11, 52)
FORMATS = {
    "f16": FloatFormat(5, 10),
    "f16x2": FloatFormat(5, 10, lanes=2),
    "bf16": FloatFormat(8, 7),
    "bf16x2": FloatFormat(8, 7, lanes=2),
    "f32": FLOAT32,
    "f64": FLOAT64,
}


def float_format(ctx: LoweringContext) -> FloatFormat:
    return FORMATS[ctx.choice(*FORMATS)]


def rounding_mode(ctx: LoweringContext) -> Mode:
    return Mode[ctx.option(*Mode.__members__) or "rn"]


def clamped(value: Value, how: str | None) -> Value:
    """Applies `.sat`, which sends NaN to zero, or `.relu`, which keeps it."""
    if how == "sat":
        return (value > 0).select(value.at_most(1), 0)
    return (value <= 0).select(0, value) if how == "relu" else value


def unpack(whole: Value, count: int) -> list[Value]:
    """Splits an integer into equal parts, the least significant first."""
    part = integer(whole.type.bits // count)
    return [(whole >> i * part.bits if i else whole).to(part) for i in range(count)]


def pack(parts: Sequence[Value]) -> Value:
    width = parts[0].type.bits
    whole = integer(width * len(parts))
    result = parts[0].to(whole)
    for i, part in enumerate(parts[1:], start=1):
        result |= part.to(whole) << i * width
    return result
