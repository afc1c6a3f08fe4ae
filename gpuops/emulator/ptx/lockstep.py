"""A pass that keeps a warp's lanes in step at their accesses to global memory.

Triton's branches are the same for a whole program, so its warps stay converged, and it relies on
that: each lane loads its own copy of a scalar, and one of them then overwrites it.
"""

from gpuops.emulator.ptx.parser import parse_fragment
from gpuops.emulator.ptx.syntax import Instruction, Label, Module

# A loop of compare-and-swap does diverge, so each waits only for the lanes that are with it.
_CONVERGE = ".reg .b32 %%active; activemask.b32 %%active; bar.warp.sync %%active;"


def keep_in_step(module: Module, source: object) -> None:
    for function in module.functions.values():
        body: list[Label | Instruction] = []
        for statement in function.body:
            body.append(statement)
            if isinstance(statement, Instruction) and _is_global_access(statement):
                body += parse_fragment(_CONVERGE, statement.scope, statement.location)
        function.body = body


def _is_global_access(instruction: Instruction) -> bool:
    return instruction.opcode in ("ld", "st", "atom", "red") and "global" in instruction.modifiers
