"""The error that the PTX ISA allows each approximate instruction, and results moved by it."""

import math
from typing import NamedTuple

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowering_for, lowers
from gpuops.emulator.instructions.formats import FORMATS, pack
from gpuops.emulator.native.abi import Launch, Moves, Struct
from gpuops.emulator.native.ir import BOOL, F64, POINTER, U64, Builder, Value
from gpuops.emulator.native.routine import routine
from gpuops.emulator.ptx.syntax import FLOAT_TYPES

_HASH = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio
_WITHIN_ONE = ("sin", "cos", "tanh")


class ErrorBound(NamedTuple):
    """For arguments strictly between `low` and `high`. One of the three errors is given."""

    ulps: float = 0
    relative: float = 0
    absolute: float = 0
    low: float = -math.inf
    high: float = math.inf


_OF_ANGLES = (
    ErrorBound(absolute=2**-20.5, low=-2 * math.pi, high=2 * math.pi),
    ErrorBound(absolute=2**-14.7, low=-100 * math.pi, high=100 * math.pi),
)
# The first that takes the argument applies. Where none does, the ISA promises nothing.
_BOUNDS = {
    "sin.f32": _OF_ANGLES,
    "cos.f32": _OF_ANGLES,
    "lg2.f32": (ErrorBound(absolute=2**-22, low=0.5, high=2), ErrorBound(relative=2**-22)),
    "ex2.f32": (ErrorBound(ulps=2),),
    "ex2.f16": (ErrorBound(relative=2**-9.9),),
    "ex2.bf16": (ErrorBound(relative=2**-7),),
    "tanh.f32": (ErrorBound(relative=2**-11),),
    "tanh.f16": (ErrorBound(absolute=2**-10.987),),
    "tanh.bf16": (ErrorBound(absolute=2**-8),),
    "div.f32": (ErrorBound(ulps=2),),
    "rcp.f32": (ErrorBound(ulps=1),),
    "sqrt.f32": (ErrorBound(relative=2**-23),),
    "rsqrt.f32": (ErrorBound(relative=2**-22.9),),
    "rsqrt.f64": (ErrorBound(ulps=1),),  # that of CUDA's rsqrt, since the ISA gives none
}
_OF_UPPER_WORDS = (ErrorBound(ulps=2**32),)  # nor for these, which have 20 fraction bits


def _type_of(mnemonic: str) -> str:
    return next(word for word in mnemonic.split(".") if word in FLOAT_TYPES)


def error_bounds(mnemonic: str) -> tuple[ErrorBound, ...]:
    if ".ftz." in mnemonic and _type_of(mnemonic) == "f64":
        return _OF_UPPER_WORDS
    return _BOUNDS[f"{mnemonic.partition('.')[0]}.{_type_of(mnemonic).removesuffix('x2')}"]


def _error(bounds: tuple[ErrorBound, ...], fraction_bits: int, x: Value, result: Value) -> Value:
    error, size = result.like(math.inf), result.intrinsic("fabs")
    for bound in reversed(bounds):
        if bound.ulps:  # a power of two has the narrower of its two gaps
            binade = ((size.view(U64) - 1) & 0x7FF << 52).view(F64)
            own = binade * (bound.ulps * 2.0**-fraction_bits)
        else:
            own = size * bound.relative if bound.relative else size.like(bound.absolute)
        is_whole = bound.high == math.inf
        error = own if is_whole else ((x > bound.low) & (x < bound.high)).select(own, error)
    return error


@routine(F64, POINTER, U64, F64, F64, F64, F64, F64)
def move_result(
    code: Builder,
    launch: Value,
    key: Value,
    argument: Value,
    result: Value,
    error: Value,
    least: Value,
    most: Value,
) -> Value:
    """The direction depends on the site and the result alone, so equal results stay equal."""
    moves, size = Struct(Moves, Struct(Launch, launch).pointer("moves")), result.intrinsic("fabs")
    is_chosen = moves["only"].equals(0) | moves["only"].equals(key)
    # The ISA gives exact results for special arguments. Subnormals are too coarse to move.
    reach = argument.intrinsic("fabs")
    with code.when(
        ~(is_chosen & (reach > 0) & (reach < math.inf) & (size > least) & (size <= most))
    ):
        code.ret(result)
    is_unbounded = error.equals(math.inf)
    with code.when(is_unbounded):
        furthest = moves.field("past_range")
        furthest.store(furthest.load(F64).at_least(reach))
    mixed = (result.view(U64) >> 29 ^ key) * _HASH
    is_up = ((mixed ^ mixed >> 32) * _HASH >> 63 ^ moves["is_mirrored"]).to(BOOL)
    step = is_unbounded.select(1, error)
    return (result + is_up.select(step, -step)).at_least(-most).at_most(most)


@lowers("moved")
def moved(ctx: LoweringContext) -> None:
    """Before the mnemonic of an approximate instruction, with its site's key at the end."""
    launch, mnemonic = ctx.target.launch.address, ctx.mnemonic.partition(".")[2]
    *ctx.operands, key = ctx.operands
    ctx.opcode, format = ctx.modifiers.pop(0), FORMATS[_type_of(mnemonic)]
    arguments = [format.decode(bits).to(F64) for bits in format.read(ctx, 1)]
    lowering_for(ctx)(ctx)
    bias = (1 << format.exponent_bits - 1) - 1
    least = 2.0 ** (1 - bias)
    most = 1 if ctx.opcode in _WITHIN_ONE else (2 - 2.0**-format.fraction_bits) * 2.0**bias
    results = []
    for x, bits in zip(arguments, format.read(ctx, 0), strict=True):
        exact = format.decode(bits).to(F64)
        error = _error(error_bounds(mnemonic), format.fraction_bits, x, exact)
        result = move_result(ctx.code, launch, int(key), x, exact, error, least, most)
        results.append(format.encode(result))
    ctx.write(0, pack(results))
