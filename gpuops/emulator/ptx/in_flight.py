"""Finds the instructions that may touch a register while a wgmma has it, and puts checks there.

A dataflow analysis over every path finds none in most right kernels, which then run as they are.
Some paths are never taken, so the checks decide as the kernel runs. A `mov` is no use of its
source: compilers copy accumulators in flight around loops, and ptxas coalesces the copies.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from gpuops.emulator.ptx.control_flow import control_edges
from gpuops.emulator.ptx.operands import parse_literal
from gpuops.emulator.ptx.syntax import Function, Instruction, Label, Scope

TRACK = "wgmma.track"  # with .issue, .move or .use
_OLDEST = 8  # a group that has more than this after it counts as having this many
_NAME = re.compile(r"[A-Za-z_$%][\w$%]*")
_NO_DESTINATION = re.compile(r"(?:bar|barrier)\.(?!.*\bred\b)|brx|nanosleep|call")


class _Flights(NamedTuple):
    """Sets of registers, as bit masks. Each tuple goes by the commits since the wgmma."""

    accumulators: tuple[int, ...] = (0,) * (_OLDEST + 1)  # and copies of them
    inputs: tuple[int, ...] = (0,) * (_OLDEST + 1)  # of A, which may be read


class _Registers:
    def __init__(self) -> None:
        self._bits: dict[tuple[Scope, str], int] = {}

    def named(self, instruction: Instruction, operands: list[str]) -> dict[str, int]:
        return {
            name: self._bits.setdefault((found[0], name), 1 << len(self._bits))
            for name in _NAME.findall(" ".join(operands))
            if (found := instruction.scope.find_register(name))
        }


class _Step:
    """An instruction's registers. A wgmma writes its accumulators, and reads A."""

    def __init__(self, instruction: Instruction, registers: _Registers) -> None:
        self.instruction, operands = instruction, instruction.operands
        self.is_product = instruction.mnemonic.startswith("wgmma.mma_async")
        self.is_move = instruction.opcode == "mov"
        has_destination = not (
            "".join(operands[:1]).startswith("[") or _NO_DESTINATION.match(instruction.mnemonic)
        )
        sources = operands[has_destination:]
        if self.is_product:
            sources = [a for a in sources[:1] if a.startswith("{")]
        self.written = registers.named(instruction, operands[:has_destination])
        self.read = registers.named(instruction, sources)
        self.writes, self.reads = sum(self.written.values()), sum(self.read.values())

    def after(self, before: _Flights) -> _Flights:
        instruction, (accumulators, inputs) = self.instruction, before
        if self.is_product:
            accumulators = accumulators[0] | self.writes, *accumulators[1:]
            return _Flights(accumulators, (inputs[0] | self.reads, *inputs[1:]))
        if instruction.mnemonic.startswith("wgmma.commit_group"):
            after = _Flights(*((0, *ages[:-2], ages[-2] | ages[-1]) for ages in before))
        elif instruction.mnemonic.startswith("wgmma.wait_group"):
            kept = 1 + (parse_literal("".join(instruction.operands), 32, floating=False) or 0)
            after = _Flights(*(ages[:kept] + (0,) * len(ages[kept:]) for ages in before))
        elif (self.reads | self.writes) & _any_age(accumulators + inputs):
            copied = self.reads if self.is_move else 0
            after = _Flights(
                tuple(x | self.writes if x & copied else x & ~self.writes for x in accumulators),
                tuple(x & ~self.writes for x in inputs),
            )
        else:
            return before
        return _joined(before, after) if instruction.guard else after

    def conflicts(self, before: _Flights) -> int:
        """The registers that it may misuse."""
        accumulators, inputs = map(_any_age, before)
        if self.is_product:
            return self.reads & accumulators
        if self.is_move:
            return 0 if self.reads & accumulators else self.writes & accumulators
        return self.reads & accumulators | self.writes & (accumulators | inputs)

    def tracking(self, before: _Flights, watched: int) -> Iterator[Instruction]:
        def track(action: str, registers: int) -> Instruction:
            names = (
                [name for name, bit in side.items() if bit & registers]
                for side in (self.written, self.read)
            )
            operands = [f"({','.join(side)})" for side in names]
            return self.instruction._replace(mnemonic=f"{TRACK}.{action}", operands=operands)

        if self.is_move:
            if (self.reads | self.writes) & watched & _any_age(before.accumulators + before.inputs):
                yield track("move", watched)
        elif conflicts := self.conflicts(before):
            yield track("use", conflicts)
        if self.is_product and (self.reads | self.writes) & watched:
            yield track("issue", watched)


def _any_age(ages: tuple[int, ...]) -> int:
    return reduce(or_, ages)


def _joined(one: _Flights, other: _Flights) -> _Flights:
    return _Flights(*(tuple(map(or_, *ages)) for ages in zip(one, other, strict=True)))


def _flights_before(
    body: list[Label | Instruction], steps: dict[int, _Step]
) -> dict[int, _Flights]:
    successors = defaultdict(list)
    for source, target in control_edges(body):
        successors[source].append(target)
    flights, waiting = {0: _Flights()}, [0]
    while waiting:
        position = heapq.heappop(waiting)
        after = steps[position].after(flights[position]) if position in steps else flights[position]
        for target in successors[position]:
            known = flights.get(target)
            if (joined := after if known is None else _joined(known, after)) != known:
                flights[target] = joined
                heapq.heappush(waiting, target)
    return flights


def track_registers(function: Function) -> None:
    if not any(mnemonic.startswith("wgmma.mma_async") for mnemonic in function.first_uses):
        return
    body, registers = function.body, _Registers()
    steps = {
        position: _Step(statement, registers)
        for position, statement in enumerate(body)
        if isinstance(statement, Instruction)
    }
    flights = _flights_before(body, steps)
    steps = {position: step for position, step in steps.items() if position in flights}
    watched = reduce(or_, (step.conflicts(flights[at]) for at, step in steps.items()), 0)
    moves = [step for step in steps.values() if step.is_move]
    while sources := reduce(or_, (m.reads for m in moves if m.writes & watched), 0) & ~watched:
        watched |= sources
    function.body = []
    for position, statement in enumerate(body):
        if position in steps and watched:
            function.body += steps[position].tracking(flights[position], watched)
        function.body.append(statement)
