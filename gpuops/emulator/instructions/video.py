"""SIMD video instructions, on the four bytes or the two halves of a word."""

import operator
from collections.abc import Callable

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.codegen.table import lowers
from gpuops.emulator.instructions.comparison import COMPARISONS
from gpuops.emulator.instructions.formats import pack, unpack
from gpuops.emulator.instructions.integers import extended, saturated
from gpuops.emulator.native.ir import S32, U32, Value, integer

_FORMULAS: dict[str, Callable[[Value, Value], Value]] = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vavrg": lambda a, b: (a + b + (a + b >= 0).to(S32)) >> 1,  # halves round away from zero
    "vabsdiff": lambda a, b: (a < b).select(b - a, a - b),
    "vmin": Value.at_most,
    "vmax": Value.at_least,
}


@lowers(*(f"{name}{lanes}" for name in (*_FORMULAS, "vset") for lanes in (2, 4)))
def simd_in_word(ctx: LoweringContext) -> None:
    """Operands with lane selectors, such as `a.b3210`, are refused when they are read."""
    name, lanes = ctx.opcode[:-1], int(ctx.opcode[-1])
    signed = name != "vset" and ctx.integer_type().kind == "s"
    lane_type, a_type, b_type = integer(32 // lanes, signed), *(ctx.integer_type() for _ in "ab")
    formula = COMPARISONS[ctx.choice(*COMPARISONS)] if name == "vset" else _FORMULAS[name]
    a, b, total = ctx.sources(U32, U32, U32)
    results = [
        formula(extended(left, a_type).view(S32), extended(right, b_type).view(S32))
        for left, right in zip(unpack(a, lanes), unpack(b, lanes), strict=True)
    ]
    if ctx.flag("add"):
        ctx.write(0, sum((lane.to(U32) for lane in results), total))
        return
    if ctx.flag("sat"):
        results = [saturated(lane, lane_type) for lane in results]
    ctx.write(0, pack([lane.to(integer(lane_type.bits)) for lane in results]))
