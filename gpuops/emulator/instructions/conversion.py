"""`cvt`, between any two of the integer and float types."""

from gpuops.emulator.instructions.float8 import FLOAT8, convert_float8
from gpuops.emulator.instructions.formats import (
    FLOAT32,
    FLOAT64,
    FORMATS,
    Format,
    clamped,
    pack,
    rounding_mode,
)
from gpuops.emulator.instructions.integers import saturated
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import F64, U32, Type, Value
from gpuops.emulator.runtime.rounding import DIRECTED, Mode, add_to_odd
from gpuops.emulator.step import INTEGER_TYPES, Step

_TO_WHOLE_NUMBER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@lowers("cvt")
def convert(step: Step) -> None:
    destination, source = (step.choice(*INTEGER_TYPES, *FORMATS, *FLOAT8) for _ in range(2))
    flush = step.flag("ftz")  # concerns float32 alone, on either side
    if destination in FLOAT8 or source in FLOAT8:
        convert_float8(step, destination, source)
    elif destination in FORMATS:
        _to_float(step, FORMATS[destination], source, flush)
    elif source in FORMATS:
        step.ignore("sat")  # it always saturates
        whole = step.choice(*_TO_WHOLE_NUMBER)
        value = _read_float(step, 1, FORMATS[source], flush, whole)
        step.write(0, _to_integer(value, INTEGER_TYPES[destination]))
    else:
        value, type = step.read(1, INTEGER_TYPES[source]), INTEGER_TYPES[destination]
        step.write(0, saturated(value, type) if step.flag("sat") else value.to(type))


def _read_float(step: Step, operand: int, format: Format, flush: bool, whole: str | None) -> Value:
    value = format.decode(format.read(step, operand, flush and format is FLOAT32)[0])
    return value.intrinsic(_TO_WHOLE_NUMBER[whole]) if whole else value


def _to_integer(value: Value, type: Type) -> Value:
    """Saturates. NaN gives 0, but only the top bit if either type is 64 bits wide."""
    name = f"llvm.fpto{type.kind}i.sat.{type.llvm}.f{value.type.bits}"
    result = value.code.call(type, name, value)
    if 64 in (value.type.bits, type.bits):
        return value.is_nan().select(1 << type.bits - 1, result)
    return result


def _to_float(step: Step, format: Format, source: str, flush: bool) -> None:
    mode, clamp = rounding_mode(step), step.option("sat", "relu")
    if source in FORMATS:
        whole = step.option(*_TO_WHOLE_NUMBER)
        positions = range(format.lanes, 0, -1)  # of two sources, the first goes to the upper half
        values = [_read_float(step, each, FORMATS[source], flush, whole) for each in positions]
    else:
        values = [_from_integer(step.read(1, INTEGER_TYPES[source]), format, mode)]
    results = [format.encode(clamped(value, clamp), mode) for value in values]
    step.write(0, format.flushed(results[0]) if flush and format is FLOAT32 else pack(results))


def _from_integer(value: Value, format: Format, mode: Mode) -> Value:
    """A float from which `format.encode` gives the correctly rounded integer."""
    if mode is Mode.rn and format.bits > 16:
        return value.to(format.native)
    if value.type.bits < 64:
        return value.to(F64)
    high, low = (value >> 32).to(F64) * 2.0**32, value.to(U32).to(F64)  # both exact
    if format is FLOAT64:
        return DIRECTED["add", F64](value.code, mode, high, low)
    return add_to_odd(value.code, high, low)
