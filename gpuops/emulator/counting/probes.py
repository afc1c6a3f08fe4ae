"""Puts a probe before each access to global or shared memory, in a copy of a kernel.

Threads run one at a time, so the lanes of a request must be matched up afterwards. They are those
of one warp that reach one instruction on the same trip of every loop around it. So each loop
counts its trips in a register, starting from a hash of the trip of the loop around it.
"""

import re
from collections.abc import Iterator

import numpy as np

from gpuops.compiler.program import Source
from gpuops.emulator.counting import trace  # noqa: F401  (lowers the probes)
from gpuops.emulator.counting.loops import Loop, find_loops
from gpuops.emulator.ptx.operands import Address, typed_operands
from gpuops.emulator.ptx.parser import parse_fragment
from gpuops.emulator.ptx.syntax import Function, Instruction, Label, Module, Variable

_HASH = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, whose multiples keep far apart
_CALLERS_TRIP = Variable("%%callers_trip", "local", 8)
_OUTSIDE_LOOPS = "%%trip0"
_TYPE = re.compile(r"\.(?:bf|[busf])(\d+)(x2)?\b")
_VECTOR = re.compile(r"\.v(\d)\b")
_COMPOUND = re.compile(r"cp\.async\.c[ag]\.|(?:ld|st)matrix\.|wmma\.(?:load|store)\.")
_GLOBAL_OR_SHARED = re.compile(r"(?:ldu?|st|atom|red)\.(?!.*\b(?:param|local|const)\b)")


def add_probes(module: Module, _: Source) -> None:
    module.scope.register_families["%%trip"] = 64
    module.scope.variables[_CALLERS_TRIP.name] = _CALLERS_TRIP
    for function in module.functions.values():
        function.body = list(_probed(function, module))


def _probed(function: Function, module: Module) -> Iterator[Label | Instruction]:
    loops = find_loops(function.body)
    trips = np.full(len(function.body), _OUTSIDE_LOOPS, object)
    headers = {}
    for loop in _nested(loops):
        trips[loop.members], headers[loop.header] = _trip(loop), loop

    start = f"ld.local.u64 {_OUTSIDE_LOOPS}, [{_CALLERS_TRIP.name}];"
    if function.is_kernel:
        start = f"mov.u64 {_OUTSIDE_LOOPS}, 1;"
    yield from parse_fragment(start + _restart(loops, _OUTSIDE_LOOPS), module.scope, ())
    for position, (statement, trip) in enumerate(zip(function.body, trips, strict=True)):
        if isinstance(statement, Instruction) and (text := _probe(statement, trip)):
            yield from parse_fragment(text, statement.scope, statement.location)
        yield statement
        if position in headers:
            text = f"add.u64 {trip}, {trip}, 1;" + _restart(headers[position].inner, trip)
            yield from parse_fragment(text, module.scope, ())


def _nested(loops: list[Loop]) -> Iterator[Loop]:
    """Each loop, and then those inside it."""
    for loop in loops:
        yield loop
        yield from _nested(loop.inner)


def _trip(loop: Loop) -> str:
    return f"%%trip{loop.header + 1}"


def _restart(loops: list[Loop], outer_trip: str) -> str:
    """All the way down, since a `goto` may enter a loop past its header."""
    return "".join(
        f"mul.lo.u64 {_trip(loop)}, {outer_trip}, {_HASH};" + _restart(loop.inner, _trip(loop))
        for loop in loops
    )


def _probe(instruction: Instruction, trip: str) -> str:
    mnemonic, guard = instruction.mnemonic, f"@{instruction.guard} " * bool(instruction.guard)
    if instruction.opcode == "call":
        return f"st.local.u64 [{_CALLERS_TRIP.name}], {trip};"
    if _COMPOUND.match(mnemonic):
        return f"{guard}probe_parts.{mnemonic} {', '.join(instruction.operands)}, {trip};"
    type, vector = _TYPE.search(mnemonic), _VECTOR.search(mnemonic)
    if not (_GLOBAL_OR_SHARED.match(mnemonic) and type):
        return ""
    width = int(type[1]) // 8 * (2 if type[2] else 1) * (int(vector[1]) if vector else 1)
    verb = "read" if mnemonic.startswith("ld") else "write"
    address = next(found for found in typed_operands(instruction) if isinstance(found, Address))
    return f"{guard}probe.{verb} {address}, {width}, {trip};"
