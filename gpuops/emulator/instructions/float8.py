"""`cvt` to and from pairs of 8-bit floats, which is all that PTX does with them."""

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.instructions.formats import FORMATS, clamped, pack, unpack
from gpuops.emulator.native.ir import F64, U8, U16, Value
from gpuops.emulator.runtime.rounding import Mode, narrow

# Fraction bits, the largest value, and the scale that lines the exponent up with float16's.
FLOAT8 = {"e4m3x2": (3, 448.0, 2.0**-8), "e5m2x2": (2, 57344.0, 1.0)}
_HALF, _NAN = FORMATS["f16"], 0x7F


def convert_float8(ctx: LoweringContext, destination: str, source: str) -> None:
    ctx.choice("rn")
    clamp = ctx.option("relu")
    if source in FLOAT8:
        values = [_decode(byte, source) for byte in unpack(ctx.read(1, U16), 2)]
        ctx.write(0, pack([FORMATS[destination].encode(clamped(value, clamp)) for value in values]))
        return
    ctx.choice("satfinite")
    format = FORMATS[source]
    # Of two sources, the first goes to the upper half.
    lanes = [lane for at in range(2 // format.lanes, 0, -1) for lane in format.read(ctx, at)]
    ctx.write(0, pack([_encode(clamped(format.decode(x), clamp), destination) for x in lanes]))


def _decode(bits: Value, name: str) -> Value:
    fraction_bits, _, scale = FLOAT8[name]
    half = (bits & 0x80).to(U16) << 8 | (bits & 0x7F).to(U16) << 10 - fraction_bits
    return (bits & 0x7F).equals(_NAN).select(float("nan"), _HALF.decode(half) / scale)


def _encode(value: Value, name: str) -> Value:
    fraction_bits, largest, scale = FLOAT8[name]
    scaled = value.to(F64).at_most(largest).at_least(-largest) * scale
    bits = narrow(value.code, scaled, _HALF.exponent_bits, fraction_bits, Mode.rn)
    sign = bits >> _HALF.exponent_bits + fraction_bits
    return value.is_nan().select(_NAN, (sign << 7 | bits & 0x7F).to(U8))
