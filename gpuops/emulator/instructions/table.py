"""The table from opcode to lowering."""

from collections.abc import Callable

from gpuops.emulator.instructions.formats import FORMATS
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.step import Step

Lowering = Callable[[Step], None]

# An opcode such as `add` has one entry for float types, and one for all the others.
LOWERINGS: dict[tuple[str, bool], Lowering] = {}


def lowers(*opcodes: str, floats: bool = False) -> Callable[[Lowering], Lowering]:
    def enter(lowering: Lowering) -> Lowering:
        LOWERINGS.update({(opcode, floats): lowering for opcode in opcodes})
        return lowering

    return enter


def lowering_for(step: Step) -> Lowering:
    floats = any(modifier in FORMATS for modifier in step.modifiers)
    lowering = LOWERINGS.get((step.opcode, floats)) or LOWERINGS.get((step.opcode, False))
    if lowering is None:
        raise UnsupportedPtx(f"the instruction {step.opcode} is not supported")
    return lowering
