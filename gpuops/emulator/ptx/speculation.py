"""Finds the instructions that the compiler has moved out from under their `if`.

It computes both arms of a small branch and selects one, and it hoists what a loop does not change.
Such an instruction runs whether or not the source would reach its line. It shows in two ways at
once: its value is used only on one outcome of a condition, and the source has it after that
condition. Sets of outcomes are bit masks, by their counters' numbers.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from itertools import islice
from operator import and_
from typing import NamedTuple

from gpuops.emulator.ptx.data_flow import DataFlow
from gpuops.emulator.ptx.syntax import Location

_MOST_OUTCOMES = 4  # for one instruction: a chain of selects would otherwise cost its square


class Outcomes(NamedTuple):
    """The counters of a branch, a guarded instruction or a select."""

    taken: int
    not_taken: int


def hoisted_from(flow: DataFlow, tests: Mapping[int, Outcomes]) -> dict[int, list[int]]:
    """By position: the outcomes without which the source would not have reached it."""
    decided_at: dict[Location, int] = defaultdict(int)
    for position, outcomes in tests.items():
        if flow.jumps.get(position, flow.end) > position:  # the end of a loop encloses nothing
            decided_at[flow.body[position].location] |= sum(1 << counter for counter in outcomes)

    @cache
    def enclosing(location: Location) -> int:
        return reduce(int.__or__, (m for at, m in decided_at.items() if _follows(location, at)), 0)

    passed = _on_every_path(flow, tests)
    needed = dict(passed)

    def of_use(name: str, user: int) -> int:
        outcomes, instruction = needed.get(user, 0), flow.body[user]
        if user not in tests or name == (instruction.guard or "").lstrip("!"):
            return outcomes
        if instruction.guard:
            return outcomes | 1 << tests[user].taken
        is_first, is_second = (name == arm for arm in instruction.operands[1:3])
        return outcomes | (is_first != is_second) << tests[user][is_second]

    hoisted = {}
    for position, instruction in reversed(flow.body.items()):
        uses = [of_use(name, at) for name in flow.results[position] for at in flow.users[name]]
        if uses and position in passed and instruction.opcode != "atom":
            needed[position] |= reduce(and_, uses)
            extra = needed[position] & ~passed[position]
            if extra and (extra := extra & enclosing(instruction.location)):
                hoisted[position] = list(islice(_counters(extra), _MOST_OUTCOMES))
    return hoisted


def _on_every_path(flow: DataFlow, tests: Mapping[int, Outcomes]) -> dict[int, int]:
    """The outcomes of branches that a thread must have had, to get to each position."""
    passed, has_changed = {0: 0}, True
    while has_changed:
        has_changed = False
        for position in filter(passed.__contains__, range(flow.end)):
            is_branch = position in tests and position in flow.jumps
            for successor in flow.successors[position]:
                outcomes = passed[position]
                if is_branch:
                    outcomes |= 1 << tests[position][successor == position + 1]
                if (known := passed.get(successor)) is None or known & ~outcomes:
                    passed[successor] = outcomes if known is None else known & outcomes
                    has_changed |= successor <= position
    return passed


def _follows(location: Location, condition: Location) -> bool:
    """Whether it is further down in the same call of the condition's function, or a callee's."""
    depth = len(location) - len(condition)
    if depth < 0 or not condition or location == condition:
        return False
    (file, line), *callers = location[depth:]
    return file == condition[0].file and line >= condition[0].line and (*callers,) == condition[1:]


def _counters(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
