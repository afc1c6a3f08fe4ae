"""Refuses a kernel whose calls cannot all be inlined, before any time goes into trying.

On the way, each function that it reaches is held to the module's target.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from gpuops.compiler.names import demangle
from gpuops.emulator.ptx.least_targets import require_instructions
from gpuops.emulator.ptx.syntax import Function, Instruction, Location, Module, UnsupportedPtx

MAX_CALL_DEPTH = 384
MAX_INLINED_CALLS = 10_000
MAX_INLINED_STATEMENTS = 4_000_000


@dataclass
class _Visit:
    """A function on the path from the kernel, with the totals of the calls seen so far."""

    function: Function
    calls: Iterator[tuple[Function, Location]]
    call_site: Location = ()
    depth: int = 0
    inlined_calls: int = 0
    inlined_statements: int = 0


def callee_position(operands: list[str]) -> int:
    """In `call [(results),] name [, (arguments)]`."""
    return 1 if operands[0].startswith("(") else 0


def check_calls(module: Module, kernel: Function) -> None:
    """A depth-first search that enters each function once."""
    path = [_Visit(kernel, _calls(module, kernel))]
    visits, finished = {kernel.name: path[0]}, set[str]()
    while path:
        caller = path[-1]
        if call := next(caller.calls, None):
            function, location = call
            if function.name not in visits:
                visits[function.name] = _Visit(function, _calls(module, function), location)
                path.append(visits[function.name])
                continue
            if function.name not in finished:
                chain = sum((visit.call_site for visit in reversed(path)), location)
                reason = f"{demangle(function.name)} is recursive, which is not supported"
                raise UnsupportedPtx(reason, chain)
            callee = visits[function.name]
        else:
            callee = path.pop()
            finished.add(callee.function.name)
            if not path:
                return
            caller, location = path[-1], callee.call_site
        caller.depth = max(caller.depth, callee.depth + 1)
        caller.inlined_calls += callee.inlined_calls + 1
        caller.inlined_statements += callee.inlined_statements + len(callee.function.body)
        if caller.function is kernel:
            _check_limits(caller, location)


def _calls(module: Module, function: Function) -> Iterator[tuple[Function, Location]]:
    if module.capability:
        require_instructions(function, module.capability)
    for statement in function.body:
        if isinstance(statement, Instruction) and statement.opcode == "call":
            name = statement.operands[callee_position(statement.operands)]
            if name in module.functions:
                yield module.functions[name], statement.location


def _check_limits(kernel: _Visit, location: Location) -> None:
    if kernel.depth > MAX_CALL_DEPTH:
        raise UnsupportedPtx(
            f"its calls nest {kernel.depth:,} deep, and the limit is {MAX_CALL_DEPTH}", location
        )
    for what, count, limit in (
        ("calls", kernel.inlined_calls, MAX_INLINED_CALLS),
        ("PTX statements", kernel.inlined_statements, MAX_INLINED_STATEMENTS),
    ):
        if count > limit:
            raise UnsupportedPtx(
                f"every call gets its own copy of the callee, which would inline at least "
                f"{count:,} {what}, and the limit is {limit:,}",
                location,
            )
