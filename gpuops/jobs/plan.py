"""Which of the suite's cases a run has, and with which seeds."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from gpuops.catalog import BUILT_IN, REGISTRY
from gpuops.emulator.options import PrintBudget
from gpuops.errors import UsageError
from gpuops.jobs import selection
from gpuops.jobs.names import is_kernel_id
from gpuops.jobs.settings import Settings
from gpuops.jobs.using.implementation import Implementation
from gpuops.reporting.results import GATE
from gpuops.validation.case import Case
from gpuops.validation.cases import cases_for
from gpuops.validation.tiers import TIERS

_MAX_TESTS = 500_000  # each worker holds them all, at about 1.5 kB each


def require_few_enough(count: int) -> None:
    if count > _MAX_TESTS:
        raise UsageError(
            f"that makes {count:,} tests, and a run can have {_MAX_TESTS:,}; "
            "repeat less often, or select fewer cases"
        )


class RunPlan:
    """Raises UsageError for a selection that is wrong or empty."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.tier = settings, selection.select_tier(settings.tier)
        # Whoever picks cases by id is debugging them, and wants all that they print.
        self.printing = None if settings.case else PrintBudget.screenful()
        selection.load_operators(settings.load, settings.project)
        self.operators, self.warnings = selection.select_operators(settings.operator), list[str]()
        self.using = Implementation(settings, self.operators) if settings.using else None
        self._cases_of = self.using.cases_for if self.using else cases_for
        once = self._last_failures() if settings.last_failed else self._all_selected()
        require_few_enough(len(once) * settings.repeat)
        # None stands for the gate, which draws no data and so is not repeated.
        self.tests = [
            (case, seed + turn)
            for turn in range(settings.repeat)
            for case, seed in once
            if case or not turn
        ]
        self.warnings += self._hidden_built_ins()
        self.warnings += self._stale_rules()
        self.warnings += self.using.warnings(self.tier) if self.using else ()

    @cached_property
    def cases(self) -> list[Case]:
        """In every dtype, as the gate needs them."""
        settings = self._settings
        return selection.select_cases(
            settings.operator, settings.tier, settings.case, self._cases_of
        )

    def _all_selected(self) -> list[tuple[Case | None, int]]:
        settings = self._settings
        cases = selection.select_dtypes(self.cases, settings.dtype)
        # Cases that are picked by id make no claim to cover anything, nor do a user's functions.
        has_gate = not (settings.case or self.using)
        return [(case, settings.seed) for case in [*cases, *[None] * has_gate]]

    def _last_failures(self) -> list[tuple[Case | None, int]]:
        settings = self._settings
        seeds = {id: seed for id, seed in settings.failures if not is_kernel_id(id)}
        known = selection.find_cases(map(REGISTRY.find, REGISTRY.names()), seeds, self._cases_of)
        if lost := [id for id in seeds if id not in known and id != GATE]:
            self.warnings.append(
                f"{len(lost)} of the last failures, such as {lost[0]}, are gone or not loaded"
            )
        names = {operator.name for operator in self.operators}
        chosen = [
            known[id]
            for id in seeds
            if id in known
            and known[id].operator.name in names
            and any(fnmatchcase(id, glob) for glob in settings.case or ["*"])
        ]
        cases = selection.select_dtypes(chosen, settings.dtype) if chosen else []
        gate = [(None, seeds[GATE])] if GATE in seeds and not settings.case else []
        if not (cases or gate):
            why = self.warnings[0] if lost else "none of the selected cases failed last"
            raise UsageError(f"there is nothing to rerun: {why}")
        return [*((case, seeds[case.id]) for case in cases), *gate]

    def _hidden_built_ins(self) -> Iterator[str]:
        names = {case.operator.name for case, _ in self.tests if case}
        for built_in in BUILT_IN:
            if built_in.name in names and REGISTRY.find(built_in.name) is not built_in:
                yield (
                    f"your operator {built_in.name!r} hides the built-in one of that name, "
                    "which is not validated; rename yours to run both"
                )

    def _stale_rules(self) -> Iterator[str]:
        for kind, rules in (("skip", self._settings.skip), ("xfail", self._settings.xfail)):
            for glob, _ in rules:
                if not is_kernel_id(glob) and self._is_stale(glob):
                    yield f"the {kind} entry {glob!r} matches no case"

    def _is_stale(self, glob: str) -> bool:
        """An entry that may be meant for operators outside this run is left alone."""
        if any(case and fnmatchcase(case.id, glob) for case, _ in self.tests):
            return False
        meant = [name for name in REGISTRY.names() if selection.may_match(name, glob)]
        if not {case.operator.name for case, _ in self.tests if case}.issuperset(meant):
            return False
        ids = (case.id for name in meant for case in cases_for(REGISTRY.find(name), TIERS["full"]))
        return not any(fnmatchcase(id, glob) for id in ids)
