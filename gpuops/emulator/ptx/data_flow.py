"""Where a function's values go: by name, and whatever the order."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeVar

from gpuops.emulator.ptx.control_flow import control_edges
from gpuops.emulator.ptx.syntax import Function, Instruction, Label

NAME = re.compile(r"(?<![\w.])[%$A-Za-z_][\w%$]*")
_NO_DESTINATION = {"bra", "brx", "red", "ret", "exit", "call", "cp", "stmatrix", "nanosleep"}
_ADDRESSING = {"add", "sub", "cvta", "cvt", "mov", "selp", "mad", "mapa"}
_ARITHMETIC = {"add", "sub", "mul", "fma", "div"}
_JUMPS = {"bra", "ret", "exit"}

Node = TypeVar("Node")


def reach(start: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(step(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def address_of(instruction: Instruction) -> str:
    return next((operand for operand in instruction.operands if operand.startswith("[")), "")


class DataFlow:
    """Instructions go by their position in the body. A named variable counts as a register."""

    def __init__(self, function: Function) -> None:
        self.end = len(function.body)
        statements = list(enumerate(function.body))
        self.body = {at: found for at, found in statements if isinstance(found, Instruction)}
        self._labels = {found: at for at, found in statements if isinstance(found, Label)}
        self.results: dict[int, list[str]] = {}
        self.sources: dict[int, list[str]] = {}
        self.users: dict[str, list[int]] = defaultdict(list)
        self.makers: dict[str, list[int]] = defaultdict(list)
        for position, instruction in self.body.items():
            self._add(position, instruction)
        self.jumps = {
            at: self._target(jump) for at, jump in self.body.items() if jump.opcode in _JUMPS
        }
        self.successors: dict[int, list[int]] = defaultdict(list)
        for position, successor in control_edges(function.body):
            self.successors[position].append(successor)
        guards = " ".join(instruction.guard or "" for instruction in self.body.values())
        self.deciding = self.feeding(NAME.findall(guards))

    def _add(self, position: int, instruction: Instruction) -> None:
        names = [NAME.findall(operand) for operand in instruction.operands] or [[]]
        has_result = instruction.opcode not in _NO_DESTINATION
        if "".join(instruction.operands[:1]).startswith("["):
            has_result = all(map(instruction.scope.find_variable, names[0]))
        elif instruction.opcode in ("bar", "barrier"):
            has_result = "red" in instruction.modifiers
        self.results[position] = names[0] if has_result else []
        sources = [name for operand in names[has_result:] for name in operand]
        self.sources[position] = [*sources, *NAME.findall(instruction.guard or "")]
        for name in self.results[position]:
            self.makers[name].append(position)
        for name in self.sources[position]:
            self.users[name].append(position)

    def _target(self, jump: Instruction) -> int:
        if jump.opcode != "bra":
            return self.end
        name = jump.operands[0]
        return self._labels[Label(name, jump.scope.find_label(name))]

    def feeding(self, names: Iterable[str]) -> set[str]:
        """All the values that these are computed from."""
        return reach(names, lambda name: (n for at in self.makers[name] for n in self.sources[at]))

    def steering(self, positions: list[int], loop: range) -> set[int]:
        """The instructions of a loop that have a say in these, other than by float arithmetic.

        That may be through a register, a branch around its assignment, or an array on the chip.
        """
        branches = [(at, to) for at, to in self.jumps.items() if at in loop and to in loop]
        stores = [at for at in self._on_chip if at in loop and self.body[at].opcode == "st"]

        def causes(position: int) -> Iterator[int]:
            instruction = self.body[position]
            if instruction.float_type and instruction.opcode in _ARITHMETIC:
                return
            for name in self.sources[position]:
                yield from (at for at in self.makers[name] if at in loop)
            yield from (at for at, to in branches if at < position < to and self.body[at].guard)
            if instruction.opcode == "ld" and (arrays := self._on_chip.get(position)):
                yield from (at for at in stores if arrays & self._on_chip[at])

        return reach(positions, causes)

    @cached_property
    def _on_chip(self) -> dict[int, set[str]]:
        return {
            at: self.arrays(at)
            for at, access in self.body.items()
            if access.mnemonic.startswith(("ld.shared", "st.shared", "ld.local", "st.local"))
        }

    def arrays(self, position: int) -> set[str]:
        """The parameters, variables and loaded pointers that an access's address starts from."""

        def bases(name: str) -> Iterator[str]:
            for at in self.makers[name]:
                maker = self.body[at]
                if maker.opcode in _ADDRESSING:
                    yield from self.sources[at][-1 if maker.opcode == "mad" else 0 :]
                elif maker.mnemonic.startswith("ld.param"):
                    yield address_of(maker)

        def is_base(name: str) -> bool:
            makers = [self.body[at].mnemonic for at in self.makers[name]]
            is_loaded = any(re.fullmatch(r"ld\.(?!param).*64", maker) for maker in makers)
            return is_loaded or name.startswith("[") or bool(access.scope.find_variable(name))

        access = self.body[position]
        return set(filter(is_base, reach(NAME.findall(address_of(access)), bases)))
