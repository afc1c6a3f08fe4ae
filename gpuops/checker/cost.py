"""How long a dimension can be before one case costs too much.

A signature does not tell that attention is quadratic, so the cost is counted at a few lengths and
extrapolated. Counts, unlike times, give a slower machine the same cases.
"""

import math
import tracemalloc
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from gpuops.checker.scenario import Scenario
from gpuops.checker.subject import Subject
from gpuops.errors import UsageError
from gpuops.harness.shapes import LONG

MAX_INSTRUCTIONS = 200e6  # of a case on the CPU device, which then takes a second or two
_MAX_BYTES = 300e6  # of the reference


class Cost(NamedTuple):
    """As shares of the limits."""

    length: int
    kernel: float
    reference: float


def reach(subject: Subject, name: str, scenarios: Iterable[Scenario]) -> float:
    """Takes scenarios in which that dimension grows. They count as no cases."""
    costs, most = list[Cost](), math.inf
    for scenario in scenarios:
        if scenario.point[name] > most / 4 or (len(costs) > 1 and most > 64 * LONG):
            break
        costs.append(_cost(subject, scenario, scenario.point[name]))
        if len(costs) > 1:
            before, last = costs[-2:]
            pairs = zip(before[1:], last[1:], strict=True)
            most = min(_where_it_is_one(before.length, last.length, *pair) for pair in pairs)
    return most


def _where_it_is_one(shorter: int, longer: int, before: float, last: float) -> float:
    """Costs grow as a power of the length, once that is past a tile or a fixed grid."""
    if last > 1.5 * before > 0:
        power = max(math.log(last / before) / math.log(longer / shorter), 1)
        return float(longer * last ** (-1 / power))
    if last and longer <= 1024:
        return 16 * longer  # far enough for the next length to be counted
    return longer + (longer - shorter) / (last - before) if last > before else math.inf


def _cost(subject: Subject, scenario: Scenario, length: int) -> Cost:
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    try:
        before, _ = tracemalloc.get_traced_memory()
        subject.reference.attempt(scenario.inputs)
        peak = tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
    start = subject.spent
    if subject.device.is_cpu:  # on a GPU, the kernel's time is nothing beside the host's
        with suppress(UsageError):  # the case itself will say so
            subject.observe(scenario)
    instructions = subject.spent - start
    # Python's own few objects vary from run to run.
    return Cost(length, instructions / MAX_INSTRUCTIONS, round(peak, -3) / _MAX_BYTES)
