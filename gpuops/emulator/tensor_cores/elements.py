"""Eight elements at a time, between their bits and float64, which holds every type exactly."""

import ctypes
import math

from gpuops.emulator.native.abi import Struct, words
from gpuops.emulator.native.ir import F32, F64, POINTER, S32, S64, U32, U64, Builder, Value, vector
from gpuops.emulator.native.routine import routine

LANES = 8  # every matrix has a multiple of this many rows, and of columns
DOUBLES, FLOATS, INTEGERS, WORDS = (vector(type, LANES) for type in (F64, F32, S32, U32))


class ElementFormat(ctypes.Structure):
    """An integer has no fraction bits, and an unsigned one no sign."""

    _fields_ = (
        *words("bits per_word mask sign fraction_bits bias"),
        *words("largest infinity"),  # magnitudes, as bits; any other past the largest is NaN
        *words("least_exponent"),  # which a subnormal counts as having
    )


def power_of_two(exponent: Value) -> Value:
    return ((exponent + 1023).to(U64) << 52).view(F64)


def exponent_of(value: Value) -> Value:
    return ((value.view(U64) >> 52).to(S32) & 0x7FF) - 1023


def rounded(value: Value, format: Struct, kept_bits: Value, how: str) -> Value:
    """By the intrinsic `how`. Past the format's range lies infinity, whatever the rounding."""
    bias = format["bias"].to(S32)
    last_place = exponent_of(value).at_least(-bias + 1) - kept_bits.to(S32)
    result = (value * power_of_two(-last_place)).intrinsic(how) * power_of_two(last_place)
    return (exponent_of(result) > bias).select(result * math.inf, result)


def _float_value(bits: Value, format: Struct) -> Value:
    sign, fraction_bits = format["sign"].to(U32), format["fraction_bits"].to(U32)
    magnitude = bits & (sign - 1)
    exponent = (magnitude >> fraction_bits).at_least(1)
    significand = magnitude - ((exponent - 1) << fraction_bits)
    scale = (exponent - fraction_bits - format["bias"].to(U32)).to(S32)
    value = significand.to(S32).to(F64) * power_of_two(scale)
    special = magnitude.equals(format["infinity"].to(U32)).select(value.like(math.inf), math.nan)
    value = (magnitude > format["largest"].to(U32)).select(special, value)
    return (bits & sign).differs(0).select(-value, value)


@routine(U64, POINTER, POINTER, U64, U64, POINTER, inline=False)
def unpack(
    code: Builder, pointer: Value, tile: Value, width: Value, depth: Value, to: Value
) -> int:
    """Gives `to[depth][width]`. Each word of the tile holds a run of elements down a column."""
    format = Struct(ElementFormat, pointer)
    bits, run, mask, sign = (format[name] for name in ("bits", "per_word", "mask", "sign"))
    with code.when(bits.equals(64)):
        with code.count(0, width * depth, LANES) as at:
            to.offset(at * 8).store(tile.offset(at * 8).load(DOUBLES))
        code.ret(0)
    is_integer = format["fraction_bits"].equals(0)
    for integers in (True, False):
        with code.when(is_integer.equals(integers)), code.count(0, depth) as row:
            word_row, shift = row >> run.trailing_zeros(), (row & (run - 1)) * bits
            with code.count(0, width, LANES) as column:
                packed = tile.offset((word_row * width + column) * 4).load(WORDS)
                element = (packed >> shift.to(U32)) & mask.to(U32)
                if integers:
                    value = ((element ^ sign.to(U32)) - sign.to(U32)).to(S32).to(F64)
                else:
                    value = _float_value(element, format)
                to.offset((row * width + column) * 8).store(value)
    return 0


@routine(U64, POINTER, POINTER, U64, POINTER, inline=False)
def pack(code: Builder, pointer: Value, values: Value, count: Value, tile: Value) -> int:
    """Accumulators, one to a word. Integers wrap, and a NaN becomes the one that GPUs produce."""
    format = Struct(ElementFormat, pointer)
    with code.count(0, count, LANES) as at:
        value, word = values.offset(at * 8).load(DOUBLES), tile.offset(at * 4)
        with code.when(format["bits"].equals(64)):
            tile.offset(at * 8).store(value)
        with code.when(format["fraction_bits"].equals(0)):
            word.store(value.to(S64).to(U32))
        with code.when(format["fraction_bits"].equals(23)):
            word.store(value.is_nan().select(0x7FFFFFFF, value.to(F32).view(U32)))
        with code.when(format["fraction_bits"].equals(10)):
            half = rounded(value, format, format["fraction_bits"], "rint")
            bits = (half * 2.0 ** (15 - 1023)).view(U64)  # which lines up the two exponents
            magnitude = ((bits << 1) >> 43).to(U32).at_most(0x7C00)
            word.store(value.is_nan().select(0x7FFF, magnitude | (bits >> 63 << 15).to(U32)))
    return 0
