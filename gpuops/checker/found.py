"""A finding while the search is under way, with what the search needs to know of it."""

from typing import NamedTuple

from gpuops.checker import symptoms as kinds
from gpuops.checker.acceptances import Acceptance
from gpuops.checker.huge_sizes import Probe
from gpuops.checker.scenario import Scenario, Symptom
from gpuops.emulator.faults import FindingOrigin
from gpuops.harness.places import ErrorMap

_PLAINLY_WRONG = ("wrong-value", "accuracy", "overflow")
_EXPLAINED_BY = {
    **dict.fromkeys(("extremes", *kinds.OF_ROUNDING), _PLAINLY_WRONG),
    "accuracy": ("wrong-value",),
    "unwritten": ("uninitialised",),
}


class Found(NamedTuple):
    kind: str
    message: str
    is_warning: bool = True
    case: Scenario | Probe | None = None
    symptom: Symptom | None = None
    is_fault: bool = False  # the launch itself was illegal
    is_assumption: bool = False
    has_contract: bool = False  # the search went on where it does not show
    origin: FindingOrigin | None = None  # where more is known than its symptom says
    error_map: ErrorMap | None = None
    acceptance: Acceptance | None = None  # it is then a warning, and explains no other

    @property
    def is_fatal(self) -> bool:
        return self.is_fault and not self.is_warning


def distinct(findings: list[Found]) -> list[Found]:
    """Less those that another finding most likely explains."""
    seen = {found.kind for found in findings if not (found.has_contract or found.acceptance)}
    failed = {found.kind for found in findings if not found.is_warning}
    failed |= {"nan"} if "ignored-input" in failed else set()
    return [
        found
        for found in findings
        if (found.acceptance or seen.isdisjoint(_EXPLAINED_BY.get(found.kind, ())))
        and not (found.is_assumption and found.kind in failed)
    ]
