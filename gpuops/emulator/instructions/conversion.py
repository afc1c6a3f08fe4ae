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
from gpuops.emulator.native.ir import F64, U32, Type, Value
from gpuops.emulator.runtime.rounding import DIRECTED, Mode, add_to_odd

_TO_WHOLE_NUMBER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@lowers("cvt")
def convert(ctx: LoweringContext) -> None:
    destination, source = (ctx.choice(*INTEGER_TYPES, *FORMATS, *FLOAT8) for _ in range(2))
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
