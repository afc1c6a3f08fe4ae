"""Tells flags from data, by where the value of each load and atomic goes.

A load that is a flag becomes a relaxed one. An atomic whose result is unused gets `_` for it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from gpuops.emulator.ptx.syntax import Function, Instruction, Label

_NAME = re.compile(r"(?<![\w.])[%$A-Za-z_][\w%$]*")
_SHARES_MEMORY = re.compile(r"atom\.|red\.|ld\b.*\.(?:volatile|cv|cg)\.")
_UNCACHED = {"volatile", "cv", "cg"}
_NO_DESTINATION = {"bra", "brx", "red", "ret", "exit", "call", "cp", "stmatrix", "nanosleep"}
_COMPARING = {"cas", "exch", "min", "max", "and", "or"}
_ADDRESSING = {"add", "sub", "cvta", "cvt", "mov", "selp", "mad"}
_LEAVES = {"bra", "ret", "exit"}


def mark_flags(function: Function) -> None:
    if not any(_SHARES_MEMORY.match(instruction.mnemonic) for instruction in function.instructions):
        return
    flow = _DataFlow(function)
    for position in {*flow.polled_loads(), *flow.peeks()}:
        load = flow.body[position]
        kept = [word for word in load.modifiers if word not in {*_UNCACHED, "nc", "weak"}]
        function.body[position] = load._replace(mnemonic=".".join(["ld", "relaxed", "sys", *kept]))
    for position, atomic in flow.body.items():
        if atomic.opcode == "atom" and not any(map(flow.users.get, flow.results[position])):
            sinks = _NAME.sub("_", atomic.operands[0])
            function.body[position] = atomic._replace(operands=[sinks, *atomic.operands[1:]])


def _reach(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    reached, pending = set(start), list(start)
    while pending:
        new = set(step(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _address(instruction: Instruction) -> str:
    return next((operand for operand in instruction.operands if operand.startswith("[")), "")


class _DataFlow:
    """By name, and whatever the order. A named variable counts as a register."""

    def __init__(self, function: Function) -> None:
        self._function = function
        statements = list(enumerate(function.body))
        self.body = {at: found for at, found in statements if isinstance(found, Instruction)}
        self._labels = {found: at for at, found in statements if isinstance(found, Label)}
        self.results: dict[int, list[str]] = {}
        self._sources: dict[int, list[str]] = {}
        self.users: dict[str, list[int]] = defaultdict(list)
        self._makers: dict[str, list[int]] = defaultdict(list)
        for position, instruction in self.body.items():
            self._add(position, instruction)
        guards = " ".join(instruction.guard or "" for instruction in self.body.values())
        self._deciding = self._feeding(_NAME.findall(guards))

    def _add(self, position: int, instruction: Instruction) -> None:
        names = [_NAME.findall(operand) for operand in instruction.operands] or [[]]
        has_result = instruction.opcode not in _NO_DESTINATION
        if "".join(instruction.operands[:1]).startswith("["):
            has_result = all(map(instruction.scope.find_variable, names[0]))
        elif instruction.opcode in ("bar", "barrier"):
            has_result = "red" in instruction.modifiers
        self.results[position] = names[0] if has_result else []
        sources = [name for operand in names[has_result:] for name in operand]
        self._sources[position] = [*sources, *_NAME.findall(instruction.guard or "")]
        for name in self.results[position]:
            self._makers[name].append(position)
        for name in self._sources[position]:
            self.users[name].append(position)

    def _feeding(self, names: list[str]) -> set[str]:
        """All the values that these are computed from."""
        return _reach(
            names, lambda name: (n for at in self._makers[name] for n in self._sources[at])
        )

    def _target(self, position: int) -> int:
        branch = self.body[position]
        if branch.opcode != "bra":
            return len(self._function.body)
        name = branch.operands[0]
        return self._labels[Label(name, branch.scope.find_label(name))]

    def _loads(self, is_uncached: bool) -> Iterator[int]:
        for position, load in self.body.items():
            words = set(load.modifiers)
            is_weak = words.isdisjoint({"relaxed", "acquire", "param", "local", "const"})
            if load.opcode == "ld" and is_weak and is_uncached != words.isdisjoint(_UNCACHED):
                yield position

    def polled_loads(self) -> Iterator[int]:
        """Those whose value decides whether a loop around them goes on, or is only tested."""
        loads = list(self._loads(is_uncached=True))
        jumps = {at: self._target(at) for at, jump in self.body.items() if jump.opcode in _LEAVES}
        polled: set[int] = set()
        for end, start in jumps.items():
            if start < end and (inside := [at for at in loads if start < at < end]):
                exits = [
                    at for at, to in jumps.items() if start < at <= end and not start < to < end
                ]
                deciding = self._feeding([name for at in exits for name in self._sources[at]])
                polled |= {at for at in inside if not deciding.isdisjoint(self.results[at])}
        yield from polled
        # The compiler peels a spin loop's first read.
        spins = {self.body[at].location or _address(self.body[at]) for at in polled}
        returned = self._feeding([result.name for result in self._function.results])
        for position in loads:
            load = self.body[position]
            is_volatile = "cg" not in load.modifiers
            is_flag = self._is_tested(position) or not returned.isdisjoint(self.results[position])
            decides = not self._deciding.isdisjoint(self.results[position])
            if (decides and (load.location or _address(load)) in spins) or (
                is_volatile and is_flag
            ):
                yield position

    def _is_tested(self, position: int) -> bool:
        """Against a constant, as in `if (*ready)`. In shared memory that wants a barrier."""
        if "shared" in self.body[position].mnemonic:
            return False
        users = [at for name in self.results[position] for at in self.users[name]]
        return bool(users) and all(
            self.body[at].opcode == "setp" and len(self._sources[at]) == 1 for at in users
        )

    def _arrays(self, position: int) -> set[str]:
        """The parameters, variables and loaded pointers that an access's address starts from."""

        def bases(name: str) -> Iterator[str]:
            for at in self._makers[name]:
                maker = self.body[at]
                if maker.opcode in _ADDRESSING:
                    yield from self._sources[at][-1 if maker.opcode == "mad" else 0 :]
                elif maker.mnemonic.startswith("ld.param"):
                    yield _address(maker)

        def is_base(name: str) -> bool:
            makers = [self.body[at].mnemonic for at in self._makers[name]]
            is_loaded = any(re.fullmatch(r"ld\.(?!param).*64", maker) for maker in makers)
            return is_loaded or name.startswith("[") or bool(access.scope.find_variable(name))

        access = self.body[position]
        return set(filter(is_base, _reach(_NAME.findall(_address(access)), bases)))

    def peeks(self) -> Iterator[int]:
        """Loads that only decide about a later atomic that compares, which puts them right.

        That is how every `atomicCAS` loop starts, and how `if (v > *top) atomicMax(top, v)` works.
        """
        atomics = [
            at
            for at, atomic in self.body.items()
            if atomic.opcode in ("atom", "red") and not _COMPARING.isdisjoint(atomic.modifiers)
        ]
        if not atomics:
            return
        deciding = self._deciding | self._feeding([n for at in atomics for n in self._sources[at]])
        arrays = {at: self._arrays(at) for at in atomics}
        barriers = [at for at, found in self.body.items() if found.mnemonic.startswith("bar.sync")]
        for position in [*self._loads(is_uncached=False), *self._loads(is_uncached=True)]:
            if not deciding.isdisjoint(self.results[position]):
                end = next((at for at in barriers if at > position), len(self._function.body))
                own = self._arrays(position)
                if any(position < at < end and own & arrays[at] for at in atomics):
                    yield position
