"""Floating-point arithmetic. Approximate instructions give the correctly rounded result."""

from collections.abc import Callable

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.formats import (
    FLOAT32,
    FLOAT64,
    FloatFormat,
    clamped,
    float_format,
    pack,
    rounding_mode,
)
from gpuops.emulator.native.ir import F64, U64, Value
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.runtime.rounding import ARITHMETIC, DIRECTED, FUSED, Mode, add_to_odd

_C_FUNCTIONS = {"ex2": "exp2", "lg2": "log2", "sin": "sin", "cos": "cos", "tanh": "tanh"}


def _on_bits(
    ctx: LoweringContext, format: FloatFormat, arity: int, formula: Callable[..., Value]
) -> None:
    """Applies a formula from bits to bits in each lane, with `.ftz` on both sides of it."""
    if len(ctx.operands) != 1 + arity:
        raise UnsupportedPtx(f"only its form with {1 + arity} operands is supported")
    flush = ctx.flag("ftz")
    operands = [format.read(ctx, position, flush) for position in range(1, 1 + arity)]
    results = [formula(*lane) for lane in zip(*operands, strict=True)]
    ctx.write(0, pack([format.flushed(bits) if flush else bits for bits in results]))


def _on_values(
    ctx: LoweringContext, format: FloatFormat, arity: int, formula: Callable[..., Value]
) -> None:
    clamp = ctx.option("sat", "relu")

    def on_bits(*bits: Value) -> Value:
        return format.encode(clamped(formula(*map(format.decode, bits)), clamp))

    _on_bits(ctx, format, arity, on_bits)


def rounded(name: str, format: FloatFormat, mode: Mode, *operands: Value) -> Value:
    """An IEEE operation, in a type from which `format.encode` gives the correct rounding."""
    code = operands[0].code
    if mode is not Mode.rn:
        return DIRECTED[name, format.native](code, mode, *operands)
    if format.bits == 16:
        # float64 is wide enough that rounding twice is harmless, except after a product.
        operands = tuple(operand.to(F64) for operand in operands)
        if name == "fma":
            return add_to_odd(code, operands[0] * operands[1], operands[2])
    elif name == "fma":
        return FUSED[format.native](code, *operands)
    return ARITHMETIC[name][1](*operands)


@lowers("add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", floats=True)
def arithmetic(ctx: LoweringContext) -> None:
    name = "fma" if ctx.opcode == "mad" else ctx.opcode
    format, mode = float_format(ctx), rounding_mode(ctx)
    approximate = name in ("div", "rcp", "sqrt") and ctx.option("approx", "full") == "approx"
    arity, formula = ARITHMETIC[name]
    if approximate and format is FLOAT64:
        _on_values(ctx, format, arity, lambda a: _upper_word(formula(_upper_word(a))))
    elif approximate and name == "div":
        _on_values(ctx, format, arity, _divide_approximately)
    else:
        _on_values(ctx, format, arity, lambda *values: rounded(name, format, mode, *values))


def _divide_approximately(a: Value, b: Value) -> Value:
    """The GPU multiplies by 1/b, which it flushes to zero for the largest divisors."""
    huge = b.intrinsic("fabs") > 2.0**126
    return huge.select(a * b.like(0).intrinsic("copysign", b), a / b)


def _upper_word(value: Value) -> Value:
    """The float64 estimates read and write only the upper 32 bits."""
    bits = value.view(U64) & 0xFFFFFFFF << 32
    return value.is_nan().select(0x7FFFFFFF << 32, bits).view(F64)


@lowers("rsqrt", floats=True)
def reciprocal_root(ctx: LoweringContext) -> None:
    ctx.choice("approx")
    format = float_format(ctx)

    def exact(a: Value) -> Value:
        return ctx.code.constant(F64, 1) / a.to(F64).intrinsic("sqrt")

    if format is FLOAT64 and "ftz" in ctx.modifiers:
        _on_values(ctx, format, 1, lambda a: _upper_word(exact(_upper_word(a))))
    else:
        _on_values(ctx, format, 1, exact)


@lowers(*_C_FUNCTIONS, floats=True)
def transcendental(ctx: LoweringContext) -> None:
    ctx.choice("approx")
    function = _C_FUNCTIONS[ctx.opcode]
    _on_values(ctx, float_format(ctx), 1, lambda a: ctx.code.call(F64, function, a.to(F64)))


@lowers("abs", "neg", floats=True)
def change_sign(ctx: LoweringContext) -> None:
    format = float_format(ctx)
    if ctx.opcode == "abs":
        _on_bits(ctx, format, 1, lambda a: a & format.sign - 1)
    else:
        _on_bits(ctx, format, 1, lambda a: a ^ format.sign)


@lowers("copysign", floats=True)
def copy_sign(ctx: LoweringContext) -> None:
    """The sign comes first, the other way round from C."""
    format = float_format(ctx)
    _on_bits(ctx, format, 2, lambda a, b: (a & format.sign) | (b & format.sign - 1))


@lowers("min", "max", floats=True)
def extremum(ctx: LoweringContext) -> None:
    """-0 is below +0. One NaN is ignored, unless `.NaN` is given."""
    format, keeps_nan, is_min = float_format(ctx), ctx.flag("NaN"), ctx.opcode == "min"
    xors_signs = format is not FLOAT64 and ctx.flag("xorsign")
    if xors_signs:
        ctx.choice("abs")

    def choose(a_bits: Value, b_bits: Value) -> Value:
        if xors_signs:
            sign = (a_bits ^ b_bits) & format.sign
            a_bits, b_bits = a_bits & format.sign - 1, b_bits & format.sign - 1
        a, b = format.decode(a_bits), format.decode(b_bits)
        takes_a = (a < b if is_min else a > b) | b.is_nan()
        tie = a_bits | b_bits if is_min else a_bits & b_bits
        chosen = a.equals(b).select(tie, takes_a.select(a_bits, b_bits))
        gives_nan = a.is_nan() | b.is_nan() if keeps_nan else a.is_nan() & b.is_nan()
        return gives_nan.select(format.sign - 1, chosen | sign if xors_signs else chosen)

    _on_bits(ctx, format, 2, choose)


@lowers("testp", floats=True)
def classify(ctx: LoweringContext) -> None:
    format = float_format(ctx)
    magnitude = format.read(ctx, 1)[0] & format.sign - 1
    smallest_normal = 1 << format.fraction_bits
    infinity = format.sign - smallest_normal
    subnormal = magnitude.differs(0) & (magnitude < smallest_normal)
    classes = {
        "finite": magnitude < infinity,
        "infinite": magnitude.equals(infinity),
        "number": magnitude <= infinity,
        "notanumber": magnitude > infinity,
        "normal": (magnitude < infinity) & ~subnormal,  # PTX counts zero as normal
        "subnormal": subnormal,
    }
    ctx.write(0, classes[ctx.choice(*classes)])


def atomic_sum(format: FloatFormat, a: Value, b: Value, flush: Value) -> Value:
    """The sum of two lanes' bits. float32 is flushed where `flush` turns out true."""

    def maybe_flushed(bits: Value) -> Value:
        return flush.select(format.flushed(bits), bits) if format is FLOAT32 else bits

    values = (format.decode(maybe_flushed(bits)) for bits in (a, b))
    return maybe_flushed(format.encode(rounded("add", format, Mode.rn, *values)))
