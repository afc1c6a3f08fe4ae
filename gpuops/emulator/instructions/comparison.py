"""Comparison and selection."""

import operator
from collections.abc import Callable

from gpuops.emulator.codegen.context import INTEGER_TYPES, LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.bits import LOGIC
from gpuops.emulator.instructions.formats import FLOAT32, FORMATS, pack
from gpuops.emulator.native.ir import BOOL, F32, S32, Value, integer

Test = Callable[[Value, Value], Value]

COMPARISONS: dict[str, Test] = {
    "eq": Value.equals,
    "ne": Value.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def _or_nan(test: Test) -> Test:
    return lambda a, b: test(a, b) | a.is_nan() | b.is_nan()


_INTEGER_TESTS = COMPARISONS | {
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
}
_FLOAT_TESTS: dict[str, Test] = {
    **COMPARISONS,
    **{f"{name}u": _or_nan(test) for name, test in COMPARISONS.items()},
    "nan": lambda a, b: a.is_nan() | b.is_nan(),
    "num": lambda a, b: ~(a.is_nan() | b.is_nan()),
}


def _compare(ctx: LoweringContext) -> list[Value]:
    """The outcome in each lane."""
    name = ctx.choice(*INTEGER_TYPES, *FORMATS)
    if name in INTEGER_TYPES:
        a, b = (ctx.read(position, INTEGER_TYPES[name]) for position in (1, 2))
        return [_INTEGER_TESTS[ctx.choice(*_INTEGER_TESTS)](a, b)]
    format, flush, test = FORMATS[name], ctx.flag("ftz"), _FLOAT_TESTS[ctx.choice(*_FLOAT_TESTS)]
    lefts, rights = (format.read(ctx, position, flush) for position in (1, 2))
    return [test(format.decode(a), format.decode(b)) for a, b in zip(lefts, rights, strict=True)]


def _combined(ctx: LoweringContext, outcomes: list[Value]) -> list[Value]:
    if logic := ctx.option(*LOGIC):
        other = ctx.read(3, BOOL)
        return [LOGIC[logic](outcome, other) for outcome in outcomes]
    return outcomes


@lowers("setp")
def set_predicate(ctx: LoweringContext) -> None:
    """A second destination gets the second lane, or else the opposite outcome."""
    outcomes, destinations = _compare(ctx), ctx.parts(0)
    if len(outcomes) < len(destinations):
        outcomes.append(~outcomes[0])
    for destination, outcome in zip(destinations, _combined(ctx, outcomes), strict=True):
        ctx.write(destination, outcome)


@lowers("set")
def set_value(ctx: LoweringContext) -> None:
    """True is 1.0 in a float destination, and all ones in an integer one."""
    name = ctx.choice(*INTEGER_TYPES, *FORMATS)
    outcomes = _combined(ctx, _compare(ctx))
    if format := FORMATS.get(name):
        one = (1 << format.exponent_bits - 1) - 1 << format.fraction_bits
        true = ctx.code.constant(integer(format.bits), one)
    else:
        true = ctx.code.constant(integer(INTEGER_TYPES[name].bits // len(outcomes)), -1)
    ctx.write(0, pack([outcome.select(true, 0) for outcome in outcomes]))


@lowers("selp")
def select(ctx: LoweringContext) -> None:
    type = ctx.plain_type()
    a, b, condition = ctx.sources(type, type, BOOL)
    ctx.write(0, condition.select(a, b))


@lowers("slct")
def select_by_sign(ctx: LoweringContext) -> None:
    type = ctx.plain_type()
    if ctx.choice("s32", "f32") == "s32":
        sign = ctx.read(3, S32)
    else:
        sign = FLOAT32.read(ctx, 3, ctx.flag("ftz"))[0].view(F32)
    ctx.write(0, (sign >= 0).select(ctx.read(1, type), ctx.read(2, type)))
