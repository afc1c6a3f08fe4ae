"""Puts counters into a copy of a kernel, and says how they give the count of each source line.

It comes after every analysis of the PTX, so that counting cannot change a verdict.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuops.compiler.names import kernel_name
from gpuops.emulator.ptx.call_graph import callee_position
from gpuops.emulator.ptx.data_flow import DataFlow, address_of, reach
from gpuops.emulator.ptx.locations import BorrowedLocation
from gpuops.emulator.ptx.speculation import Outcomes, hoisted_from
from gpuops.emulator.ptx.syntax import Function, Instruction, Label, Location, Module, SourceLine

Term = tuple[int, ...]  # of counters. Its value is the least of theirs.
NEVER = 0  # a counter that nothing adds to

# Copies of a condition may test it either way round, so each comparison goes with its opposite.
_COMPARISONS = (
    ({"eq", "equ"}, {"ne", "neu"}),
    ({"lt", "ltu", "lo"}, {"ge", "geu", "hs"}),
    ({"gt", "gtu", "hi"}, {"le", "leu", "ls"}),
    ({"nan"}, {"num"}),
    ({"and"}, {"or"}),
)
# The compiler puts these wherever it needs their values, under any line.
_PLUMBING = ("mov.", "ld.param.", "cvta.")


class CounterMap(NamedTuple):
    """How a kernel's counters give each count. It survives JSON."""

    size: int = 0
    # One for each place that a line is inlined into: its own instructions, and its callees'.
    lines: Sequence[tuple[SourceLine, list[Term], list[Term]]] = ()
    conditions: Sequence[tuple[SourceLine, int, Term, Term]] = ()  # a kind; if it holds; if not
    functions: Sequence[tuple[SourceLine, str, int]] = ()  # a name, and the counter at its start
    uncalled: Sequence[tuple[SourceLine]] = ()  # the lines of the program's other kernels


def with_counters(module: Module, kernel: str) -> tuple[Module, CounterMap]:
    def callees(name: str) -> list[str]:
        calls = (op.operands for op in module.functions[name].instructions if op.opcode == "call")
        names = (operands[callee_position(operands)] for operands in calls)
        return [name for name in names if name in module.functions]

    counters, called, functions = _Instrumenter(), reach([kernel], callees), {}
    for name, function in module.functions.items():
        if name in called:
            functions[name] = replace(function, body=counters.instrument(function))
        else:
            counters.note_uncalled(function)
    return replace(module, functions=functions), counters.finish()


class _Instrumenter:
    def __init__(self) -> None:
        self._size = NEVER + 1
        # By line with its callers: its own instructions, its plumbing, and its callees'.
        self._lines: dict[Location, tuple[dict[Term, None], ...]] = defaultdict(
            lambda: ({}, {}, {})
        )
        self._conditions: dict[tuple[SourceLine, int, Term, Term], None] = {}
        self._functions: list[tuple[SourceLine, str, int]] = []
        self._uncalled: set[SourceLine] = set()

    def finish(self) -> CounterMap:
        lines = [
            (location[0], [*own], [*(inlined or ({} if own else plumbing))])
            for location, (own, plumbing, inlined) in self._lines.items()
        ]
        uncalled = [(line,) for line in sorted(self._uncalled)]
        return CounterMap(self._size, lines, [*self._conditions], self._functions, uncalled)

    def note_uncalled(self, function: Function) -> None:
        """Another kernel of the program, which may never be launched, or one of its callees."""
        self._note_function(function, NEVER)
        self._uncalled.update(*{_own_location(op) for op in function.instructions})

    def instrument(self, function: Function) -> list[Label | Instruction]:
        flow = DataFlow(function)
        self._note_function(function, self._size)
        body, stretches, tests = self._place_counters(function, flow)
        hoisted = hoisted_from(flow, tests)
        for position, instruction in flow.body.items():
            if not (location := _own_location(instruction)):
                continue
            needs, counter = hoisted.get(position, ()), stretches[position]
            if outcomes := tests.get(position):
                kind, is_opposite = _comparison(flow, position)
                holds, fails = ((way, *needs) for way in outcomes[:: -1 if is_opposite else 1])
                self._conditions[location[0], kind, holds, fails] = None
                if instruction.guard and position not in flow.jumps:
                    counter = outcomes.taken
            self._note_line(location, (counter, *needs), instruction.mnemonic.startswith(_PLUMBING))
        return body

    def _place_counters(
        self, function: Function, flow: DataFlow
    ) -> tuple[list[Label | Instruction], dict[int, int], dict[int, Outcomes]]:
        """The new body, each instruction's counter, and each test's outcomes.

        A stretch of instructions shares one counter for as long as no thread can join or leave
        it. That takes in faults and deadlocks, so the lines after one do not count as reached.
        """
        targets = {to for at, ways in flow.successors.items() for to in ways if to != at + 1}
        targets |= {to for at, to in flow.jumps.items() if to == at + 1}
        body: list[Label | Instruction] = []
        stretches, tests, tested = {}, {}, dict[str, int]()
        counter: int | None = None
        may_stop_at: Location | None = None
        for position, op in enumerate(function.body):
            if isinstance(op, Label):
                counter = None if position in targets else counter
                body.append(op)
                continue
            if counter is None or may_stop_at not in (None, op.location):
                counter, may_stop_at, tested = self._add_counter(body, op), None, {}
            stretches[position] = counter
            if predicate := _predicate(op):
                name = predicate.lstrip("!")
                first = tested[name] = tested.get(name) or self._add_counter(body, op, name)
                tests[position] = Outcomes(first + (name == predicate), first + (name != predicate))
            body.append(op)
            for name in flow.results[position]:
                tested.pop(name, None)
            if position in flow.jumps or op.opcode in ("brx", "trap"):
                counter, tested = tests[position].not_taken if op.guard else None, {}
                may_stop_at = None
            elif _may_stop(op):
                may_stop_at = op.location
        return body, stretches, tests

    def _add_counter(
        self, body: list[Label | Instruction], before: Instruction, *predicate: str
    ) -> int:
        """With a predicate there are two: for when it is false, and true."""
        number = self._size
        self._size += 1 + len(predicate)
        body.append(Instruction("count", [str(number), *predicate], None, before.scope, ()))
        return number

    def _note_line(self, location: Location, term: Term, is_plumbing: bool) -> None:
        self._lines[location][is_plumbing][term] = None
        for depth in range(1, len(location)):
            self._lines[location[depth:]][1 if is_plumbing else 2][term] = None

    def _note_function(self, function: Function, counter: int) -> None:
        if lines := [at[-1] for op in function.instructions if (at := _own_location(op))]:
            first = min(line for line in lines if line.file == lines[0].file)
            name = kernel_name(function.name).name.partition("<")[0]
            self._functions.append((first, name, counter))


def _own_location(instruction: Instruction) -> Location:
    return () if isinstance(instruction.location, BorrowedLocation) else instruction.location


def _predicate(instruction: Instruction) -> str | None:
    is_select = instruction.mnemonic.startswith("selp.") and len(instruction.operands) == 4
    return instruction.guard or (instruction.operands[3] if is_select else None)


def _may_stop(instruction: Instruction) -> bool:
    """Matrix instructions are left out, since a counter among them would split their batch."""
    mnemonic = instruction.mnemonic
    if mnemonic.startswith(("bar", "call", "printf")):
        return True
    is_checked = ".sync" in mnemonic or bool(address_of(instruction))
    return is_checked and ".aligned" not in mnemonic and ".param" not in mnemonic


def _comparison(flow: DataFlow, position: int) -> tuple[int, bool]:
    """A number for the kind of comparison that a test makes, and whether it tests the opposite."""
    predicate = _predicate(flow.body[position]) or ""
    is_opposite = predicate.startswith("!")
    makers = [flow.body[at] for at in flow.makers[predicate.lstrip("!")] if at < position]
    if makers and makers[-1].opcode == "not":
        is_opposite ^= True
        makers = [flow.body[at] for at in flow.makers[makers[-1].operands[-1]] if at < position]
    for maker in makers[-1:]:
        word = maker.mnemonic.removeprefix("setp.").partition(".")[0]
        for number, (plain, opposite) in enumerate(_COMPARISONS):
            if word in plain or word in opposite:
                return 2 * number + bool(maker.float_type), is_opposite != (word in opposite)
    return 2 * len(_COMPARISONS), is_opposite
