"""Spells out compound operations in simpler PTX, whose accesses are then checked like any other.

Names that start with `%%` are the rewriter's, and cannot clash with the compiler's.
"""

from gpuops.emulator.ptx.call_graph import callee_position
from gpuops.emulator.ptx.function_pointers import FunctionPointers
from gpuops.emulator.ptx.normalising import normalise
from gpuops.emulator.ptx.operands import Group, Register, Symbol, typed_operands
from gpuops.emulator.ptx.parser import parse_fragment
from gpuops.emulator.ptx.polling import mark_flags
from gpuops.emulator.ptx.syntax import Instruction, Label, Module, Variable

# Cooperative groups keep the state of tiles wider than a warp in memory that CUDA sets aside.
_RESERVED = Variable("%reserved_smem_offset_1", "shared", 288)
# A cooperative launch has its barrier here, and the halves of the address in two registers.
GRID_WORKSPACE = Variable("%%grid_workspace", "global", 8)
_WORKSPACE_SHIFTS = {"%envreg1": 32, "%envreg2": 0}


def rewrite(module: Module) -> Module:
    normalise(module)
    pointers, variables = FunctionPointers(module), module.scope.variables
    variables.update({name: pointers.resolved(variable) for name, variable in variables.items()})
    variables.update({variable.name: variable for variable in (_RESERVED, GRID_WORKSPACE)})
    for function in module.functions.values():
        body: list[Label | Instruction] = []
        for statement in function.body:
            if isinstance(statement, Instruction) and (text := _expansion(statement, pointers)):
                if guard := statement.guard:
                    opposite = guard[1:] if guard.startswith("!") else f"!{guard}"
                    text = f"@{opposite} bra SKIPPED; {text} SKIPPED:"
                body += parse_fragment(text, statement.scope, statement.location)
            else:
                body.append(statement)
        function.body = body
        mark_flags(function)
    return module


def _expansion(instruction: Instruction, pointers: FunctionPointers) -> str | None:
    mnemonic, operands = instruction.mnemonic, instruction.operands
    if mnemonic in ("mov.u64", "mov.b64") and operands[1] in pointers.addresses:
        return f"mov.u64 {operands[0]}, {pointers.addresses[operands[1]]};"
    if mnemonic in ("mov.u32", "mov.b32") and operands[1] in _WORKSPACE_SHIFTS:
        return (
            f".reg .b64 %%at; mov.u64 %%at, {GRID_WORKSPACE.name};"
            f"shr.u64 %%at, %%at, {_WORKSPACE_SHIFTS[operands[1]]};"
            f"cvt.u32.u64 {operands[0]}, %%at;"
        )
    if mnemonic in ("call", "call.uni"):
        position = callee_position(operands)
        match typed_operands(instruction):
            case [*result, Symbol("vprintf"), Group([format, values])]:
                return _print(operands[0].strip("()") if result else None, format, values)
            case typed if isinstance(typed[position], Register):
                return pointers.expand_call(instruction, position)
    return None


def _print(result: str | None, format: str, values: str) -> str:
    return (
        ".reg .b64 %%format, %%values; .reg .b32 %%count;"
        f"ld.param.b64 %%format, [{format}]; ld.param.b64 %%values, [{values}];"
        "printf %%count, %%format, %%values;"
    ) + (f"st.param.b32 [{result}], %%count;" if result else "")
