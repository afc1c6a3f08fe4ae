"""Comparison and selection."""

import operator
from collections.abc import Callable

from gpuops.emulator.instructions.bits import LOGIC
from gpuops.emulator.instructions.formats import FLOAT32, FORMATS, pack
from gpuops.emulator.instructions.table import lowers
from gpuops.emulator.ir import BOOL, F32, S32, Value, integer
from gpuops.emulator.step import INTEGER_TYPES, Step

Test = Callable[[Value, Value], Value]

_ORDERED: dict[str, Test] = {
    "eq": Value.equals,
    "ne": Value.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def _or_nan(test: Test) -> Test:
    return lambda a, b: test(a, b) | a.is_nan() | b.is_nan()


_INTEGER_TESTS = _ORDERED | {
    "lo": operator.lt,
    "ls": operator.le,
    "hi": operator.gt,
    "hs": operator.ge,
}
_FLOAT_TESTS: dict[str, Test] = {
    **_ORDERED,
    **{f"{name}u": _or_nan(test) for name, test in _ORDERED.items()},
    "nan": lambda a, b: a.is_nan() | b.is_nan(),
    "num": lambda a, b: ~(a.is_nan() | b.is_nan()),
}


def _compare(step: Step) -> list[Value]:
    """The outcome in each lane."""
    name = step.choice(*INTEGER_TYPES, *FORMATS)
    if name in INTEGER_TYPES:
        a, b = (step.read(position, INTEGER_TYPES[name]) for position in (1, 2))
        return [_INTEGER_TESTS[step.choice(*_INTEGER_TESTS)](a, b)]
    format, flush, test = FORMATS[name], step.flag("ftz"), _FLOAT_TESTS[step.choice(*_FLOAT_TESTS)]
    lefts, rights = (format.read(step, position, flush) for position in (1, 2))
    return [test(format.decode(a), format.decode(b)) for a, b in zip(lefts, rights, strict=True)]


def _combined(step: Step, outcomes: list[Value]) -> list[Value]:
    if logic := step.option(*LOGIC):
        other = step.read(3, BOOL)
        return [LOGIC[logic](outcome, other) for outcome in outcomes]
    return outcomes


@lowers("setp")
def set_predicate(step: Step) -> None:
    """A second destination gets the second lane, or else the opposite outcome."""
    outcomes, destinations = _compare(step), step.parts(0)
    if len(outcomes) < len(destinations):
        outcomes.append(~outcomes[0])
    for destination, outcome in zip(destinations, _combined(step, outcomes), strict=True):
        step.write(destination, outcome)


@lowers("set")
def set_value(step: Step) -> None:
    """True is 1.0 in a float destination, and all ones in an integer one."""
    name = step.choice(*INTEGER_TYPES, *FORMATS)
    outcomes = _combined(step, _compare(step))
    if format := FORMATS.get(name):
        one = (1 << format.exponent_bits - 1) - 1 << format.fraction_bits
        true = step.code.constant(integer(format.bits), one)
    else:
        true = step.code.constant(integer(INTEGER_TYPES[name].bits // len(outcomes)), -1)
    step.write(0, pack([outcome.select(true, 0) for outcome in outcomes]))


@lowers("selp")
def select(step: Step) -> None:
    type = step.plain_type()
    a, b, condition = step.sources(type, type, BOOL)
    step.write(0, condition.select(a, b))


@lowers("slct")
def select_by_sign(step: Step) -> None:
    type = step.plain_type()
    if step.choice("s32", "f32") == "s32":
        sign = step.read(3, S32)
    else:
        sign = FLOAT32.read(step, 3, step.flag("ftz"))[0].view(F32)
    step.write(0, (sign >= 0).select(step.read(1, type), step.read(2, type)))
