"""`cvt`, between any two of the integer and float types."""

from gpuops.emulator.codegen.context import INTEGER_TYPES, LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.float8 import FLOAT8, convert_float8
from gpuops.emulator.instructions.formats import (
    FLOAT32,
    FLOAT64,
    FORMATS,
    FloatFormat,
    clamped,
    pack,
    rounding_mode,
)
from gpuops.emulator.instructions.integers import saturated
from gpuops.emulator.native.ir import F32, F64, S32, U32, Type, Value, integer
from gpuops.emulator.runtime.rounding import DIRECTED, Mode, add_to_odd

_TO_WHOLE_NUMBER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_PACKED_TYPES = {
    f"{kind}{bits}": integer(bits, signed=kind == "s") for kind in "us" for bits in (2, 4, 8, 16)
}
_TF32_STEP, _INFINITY, _NAN = 1 << 13, 0x7F800000, 0x7FFFFFFF  # in a float32's bits


@lowers("cvt")
def convert(ctx: LoweringContext) -> None:
    if ctx.flag("pack"):
        _pack_saturated(ctx)
    elif ctx.flag("tf32"):
        _to_tf32(ctx)
    else:
        _convert(ctx, *(ctx.choice(*INTEGER_TYPES, *FORMATS, *FLOAT8) for _ in range(2)))


def _convert(ctx: LoweringContext, destination: str, source: str) -> None:
    flush = ctx.flag("ftz")  # concerns float32 alone, on either side
    if destination in FLOAT8 or source in FLOAT8:
        convert_float8(ctx, destination, source)
    elif destination in FORMATS:
        _to_float(ctx, FORMATS[destination], source, flush)
    elif source in FORMATS:
        ctx.ignore("sat")  # it always saturates
        whole = ctx.choice(*_TO_WHOLE_NUMBER)
        value = _read_float(ctx, 1, FORMATS[source], flush, whole)
        ctx.write(0, _to_integer(value, INTEGER_TYPES[destination]))
    else:
        value, type = ctx.read(1, INTEGER_TYPES[source]), INTEGER_TYPES[destination]
        ctx.write(0, saturated(value, type) if ctx.flag("sat") else value.to(type))


def _read_float(
    ctx: LoweringContext, operand: int, format: FloatFormat, flush: bool, whole: str | None
) -> Value:
    value = format.decode(format.read(ctx, operand, flush and format is FLOAT32)[0])
    return value.intrinsic(_TO_WHOLE_NUMBER[whole]) if whole else value


def _to_integer(value: Value, type: Type) -> Value:
    """Saturates. NaN gives 0, but only the top bit if either type is 64 bits wide."""
    name = f"llvm.fpto{type.kind}i.sat.{type.llvm}.f{value.type.bits}"
    result = value.code.call(type, name, value)
    if 64 in (value.type.bits, type.bits):
        return value.is_nan().select(1 << type.bits - 1, result)
    return result


def _to_float(ctx: LoweringContext, format: FloatFormat, source: str, flush: bool) -> None:
    mode, clamp = rounding_mode(ctx), ctx.option("sat", "relu")
    if source in FORMATS:
        whole = ctx.option(*_TO_WHOLE_NUMBER)
        positions = range(format.lanes, 0, -1)  # of two sources, the first goes to the upper half
        values = [_read_float(ctx, at, FORMATS[source], flush, whole) for at in positions]
    else:
        values = [_from_integer(ctx.read(1, INTEGER_TYPES[source]), format, mode)]
    if format.bits == 16 and ctx.flag("satfinite"):
        largest = (2 - 2.0**-format.fraction_bits) * 2.0 ** ((1 << format.exponent_bits - 1) - 1)
        values = [value.at_most(largest).at_least(-largest) for value in values]
    results = [format.encode(clamped(value, clamp), mode) for value in values]
    ctx.write(0, format.flushed(results[0]) if flush and format is FLOAT32 else pack(results))


def _from_integer(value: Value, format: FloatFormat, mode: Mode) -> Value:
    """A float from which `format.encode` gives the correctly rounded integer."""
    if mode is Mode.rn and format.bits > 16:
        return value.to(format.native)
    if value.type.bits < 64:
        return value.to(F64)
    high, low = (value >> 32).to(F64) * 2.0**32, value.to(U32).to(F64)  # both exact
    if format is FLOAT64:
        return DIRECTED["add", F64](value.code, mode, high, low)
    return add_to_odd(value.code, high, low)


def _to_tf32(ctx: LoweringContext) -> None:
    """A float32 whose low 13 bits are zero."""
    ctx.choice("f32")
    mode, (bits,) = ctx.choice("rna", "rn", "rz"), ctx.sources(U32)
    if mode == "rna":
        # As ptxas expands it. So a NaN with its payload in the low bits becomes an infinity.
        result = _is_finite(bits).select(bits + _TF32_STEP // 2, bits) & -_TF32_STEP
        if ctx.flag("satfinite"):
            result = _is_finite(result).select(result, result - _TF32_STEP)
    else:
        value = clamped(bits.view(F32), ctx.option("relu"))
        bits = value.view(U32)
        if mode == "rn":
            bits += (bits >> 13 & 1) + (_TF32_STEP // 2 - 1)
        result = value.is_nan().select(_NAN, bits) & -_TF32_STEP
    ctx.write(0, result)


def _is_finite(bits: Value) -> Value:
    return (bits & _INFINITY).differs(_INFINITY)


def _pack_saturated(ctx: LoweringContext) -> None:
    """`b` goes to the lowest bits, then `a`, and then what there is room for of `c`."""
    ctx.choice("sat")
    ctx.choice("s32")
    type = _PACKED_TYPES[ctx.choice(*_PACKED_TYPES)]
    if type.bits < 16:
        ctx.choice("b32")
    a, b, *rest = ctx.sources(S32, S32, *[U32] * (type.bits < 16))
    pair = pack([saturated(value, type).view(integer(type.bits)) for value in (b, a)]).to(U32)
    ctx.write(0, pair | rest[0] << 2 * type.bits if rest else pair)
