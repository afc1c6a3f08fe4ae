"""The table from opcode to lowering, which `@lowers` fills."""

from collections.abc import Callable

from gpuops.emulator.codegen.context import LoweringContext
from gpuops.emulator.ptx.syntax import FLOAT_TYPES, UnsupportedPtx

Lowering = Callable[[LoweringContext], None]
# A lowering takes the ISA's operands for granted, and raises these at others. ptxas allows a few.
WRONG_OPERANDS = (ArithmeticError, LookupError, TypeError, ValueError)

# An opcode such as `add` has one entry for float types, and one for all the others.
LOWERINGS: dict[tuple[str, bool], Lowering] = {}


def lowers(*opcodes: str, floats: bool = False) -> Callable[[Lowering], Lowering]:
    def enter(lowering: Lowering) -> Lowering:
        LOWERINGS.update({(opcode, floats): lowering for opcode in opcodes})
        return lowering

    return enter


def lowering_for(ctx: LoweringContext) -> Lowering:
    floats = any(modifier in FLOAT_TYPES for modifier in ctx.modifiers)
    lowering = (
        LOWERINGS.get((".".join([ctx.opcode, *ctx.modifiers[:1]]), False))  # such as `st.async`
        or LOWERINGS.get((ctx.opcode, floats))
        or LOWERINGS.get((ctx.opcode, False))
    )
    if lowering is None:
        raise UnsupportedPtx(f"the instruction {ctx.opcode} is not supported")
    return lowering
