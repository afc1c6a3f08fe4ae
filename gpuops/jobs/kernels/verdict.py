"""Holds a check's report to what its entry accepts, and to whether warnings are errors."""

import os
from dataclasses import replace

from gpuops.checker.acceptances import Acceptance
from gpuops.checker.accepting import choose
from gpuops.checker.findings import Finding, Report
from gpuops.harness.places import Place
from gpuops.jobs.kernels.entry import KernelEntry

_WOULD_HIDE = (
    "It is not accepted, since it may hide other bugs. Give the acceptance the conditions under "
    'which it must not show, as in unless = "N % 4 == 0", or rule its cases out with where.'
)


class Verdicts:
    """An acceptance is stale only if none of the entry's kernels has a use for it."""

    def __init__(self, entry: KernelEntry) -> None:
        self._entry = entry
        # A waiver may be meant for another kernel, and a replay runs one case.
        self._unmatched = [own for own in entry.accept if not (own.kernel or entry.replay)]

    def settle(self, report: Report, is_last: bool) -> Report:
        """The search has accepted those failures that it could get past."""
        accepted, warnings, failures = list(report._accepted), [], []
        for found in report.warnings:
            if acceptance := self._acceptance_for(found, accepted):
                accepted.append(replace(found, _acceptance=acceptance))
            else:
                warnings.append(found)
        matched = [found._acceptance for found in accepted]
        for found in report.failures:
            matched.append(acceptance := self._acceptance_for(found, accepted))
            note = f"\n{_WOULD_HIDE}" * bool(acceptance)
            failures.append(replace(found, message=found.message + note))
        self._unmatched = [own for own in self._unmatched if own not in matched]
        warnings += map(self._stale, self._unmatched * is_last)
        if self._entry.warnings_as_errors:
            failures, warnings = [*failures, *warnings], []
        return replace(report, failures=failures, warnings=warnings, _accepted=accepted)

    def _acceptance_for(self, found: Finding, accepted: list[Finding]) -> Acceptance | None:
        taken = [other._acceptance for other in accepted]
        return choose(self._entry.accept, taken, found)

    def _stale(self, acceptance: Acceptance) -> Finding:
        message = f"The acceptance of {acceptance} matches no finding ({acceptance.reason})."
        file, line = self._entry.table or ("", 1)
        place = Place(os.path.abspath(file), line)  # noqa: PTH100
        return Finding("stale-acceptance", message, is_assumption=True, _places=(place,))
