"""Finds the instructions that the compiler has moved out from under their `if`.

It computes both arms of a small branch and selects one, and it hoists what a loop does not change.
Such an instruction runs whether or not the source would reach its line. It shows in two ways at
once: its value is used only on one outcome of a condition, and the source has it after that
condition. Sets of outcomes are bit masks, by their counters' numbers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, reduce
from itertools import islice
from operator import and_, or_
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
    enclosing = _enclosing_outcomes(flow, tests)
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
            if not (extra := reduce(and_, uses) & ~passed[position]):
                continue
            needed[position] |= extra
            if extra := extra & enclosing(instruction.location):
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


def _enclosing_outcomes(flow: DataFlow, tests: Mapping[int, Outcomes]) -> Callable[[Location], int]:
    """For a line: those of the conditions above it, and above each call that leads to it."""
    by_call: dict[tuple[str, Location], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for position, outcomes in tests.items():
        location = flow.body[position].location
        if location and flow.jumps.get(position, flow.end) > position:  # and no loop's end
            file, line = location[0]
            by_call[file, location[1:]][line] |= sum(1 << counter for counter in outcomes)

    @cache
    def enclosing(location: Location) -> int:
        masks = (
            mask
            for depth, (file, line) in enumerate(location)
            for above, mask in by_call[file, location[depth + 1 :]].items()
            if above < line or (depth and above == line)
        )
        return reduce(or_, masks, 0)

    return enclosing


def _counters(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1
