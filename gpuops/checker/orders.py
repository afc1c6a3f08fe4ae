"""Finds which part of a schedule a symptom needs, and puts that in words."""

from dataclasses import replace

from gpuops.checker.scenario import Observe, Scenario, Symptom
from gpuops.emulator.schedules import IN_ORDER, Schedule

# What a block comes to if it waits in vain for another: it hangs, or it gives up.
_OF_WAITING = ("endless", "assertion")


def with_the_order_that_matters(
    observe: Observe, scenario: Scenario, symptom: Symptom
) -> tuple[Scenario, Symptom]:
    """None at all, or that of the blocks, the warps or the lanes alone, if one is enough."""
    parts = scenario.schedule._asdict().items()
    for schedule in dict.fromkeys([IN_ORDER, *(Schedule(**{part: own}) for part, own in parts)]):
        if schedule == scenario.schedule:
            break
        for seen in observe(plainer := replace(scenario, schedule=schedule)):
            if seen.key == symptom.key:
                return plainer, seen
    return scenario, symptom


def assumes_block_order(scenario: Scenario, symptom: Symptom) -> bool:
    """Starting in order promises only progress. Blocks would still end in any order."""
    schedule = scenario.schedule
    is_of_blocks = schedule != IN_ORDER and schedule._replace(blocks="forward") == IN_ORDER
    return is_of_blocks and symptom.kind in _OF_WAITING


def describe_schedule(schedule: Schedule) -> str:
    return " and ".join(
        f"{part} in reverse order" if order == "reversed" else f"{part} shuffled by seed {order}"
        for part, order in schedule._asdict().items()
        if order != "forward"
    )
