"""Calls through a pointer, virtual ones included, as a choice among direct calls.

A function's address is a small number, which is no address of memory.
"""

from dataclasses import replace

from gpuops.emulator.ptx.operands import members
from gpuops.emulator.ptx.syntax import Function, Instruction, Module, Variable

_SPACING = 16  # a pointer to a member uses the lowest bit to mean virtual


class FunctionPointers:
    def __init__(self, module: Module) -> None:
        self._module = module
        variables = module.scope.variables.values()
        named = {name for variable in variables for _, name, _ in variable.pointers}
        for function in module.functions.values():
            moves = (i for i in function.instructions if i.mnemonic in ("mov.u64", "mov.b64"))
            named.update(move.operands[1] for move in moves)
        taken = sorted(named & {*module.functions, "__cxa_pure_virtual"})
        self.addresses = {name: _SPACING * number for number, name in enumerate(taken, start=1)}

    def resolved(self, variable: Variable) -> Variable:
        """With the addresses of functions written into its initial value."""
        data = bytearray(variable.data)
        for offset, name, _ in variable.pointers:
            if name in self.addresses:
                data[offset : offset + 8] = self.addresses[name].to_bytes(8, "little")
        others = tuple(entry for entry in variable.pointers if entry[1] not in self.addresses)
        return replace(variable, data=bytes(data), pointers=others)

    def expand_call(self, instruction: Instruction, position: int) -> str:
        """`call [(results),] pointer, [(arguments),] prototype`."""
        before, pointer = instruction.operands[:position], instruction.operands[position]
        after = instruction.operands[position + 1 : -1]
        actuals = map(instruction.scope.find_variable, members(",".join(before + after)))
        sizes = [actual and actual.size for actual in actuals]
        choices = "".join(
            f"setp.ne.u64 %%p, {pointer}, {address}; @%%p bra NOT{address};"
            f"call {', '.join([*before, name, *after])}; bra DONE; NOT{address}:"
            for name, address in self.addresses.items()
            if (function := self._module.functions.get(name)) and _sizes(function) == sizes
        )
        return f".reg .pred %%p; {choices} bad_call; DONE:"


def _sizes(function: Function) -> list[int] | None:
    return None if function.is_kernel else [formal.size for formal in function.formals]
