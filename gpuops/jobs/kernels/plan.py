"""Which of a project's kernels a job checks, and with which seeds."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import starmap
from pathlib import Path

from gpuops.checker.acceptances import Acceptance
from gpuops.devices.protocol import Device
from gpuops.errors import UsageError, brief, suggestion
from gpuops.frontends.waivers import Waiver
from gpuops.jobs.kernels.entry import KernelEntry
from gpuops.jobs.kernels.outcomes import judge_entry
from gpuops.jobs.names import KERNEL, kernel_id
from gpuops.jobs.plan import require_few_enough
from gpuops.jobs.selection import load_operators, select_tier
from gpuops.jobs.settings import Settings
from gpuops.reporting.results import CaseResult


def select_entries(entries: Sequence[KernelEntry], patterns: Sequence[str]) -> list[KernelEntry]:
    """By name, id, glob or file. Each pattern must match something."""
    chosen = set()
    for pattern in patterns or ["*"]:
        glob, path = pattern.removeprefix(KERNEL), os.path.realpath(pattern)
        matches = {
            entry.name
            for entry in entries
            if fnmatchcase(entry.name, glob)
            or (entry.file and os.path.realpath(entry.file) == path)
        }
        if not matches and os.path.isfile(pattern):  # noqa: PTH113  (it never raises)
            raise UsageError(f"no table has the file {pattern}; to check it, give --reference")
        if not matches:
            hint = suggestion(glob, [entry.name for entry in entries])
            raise UsageError(f"no kernel matches {brief(pattern)}; {hint}")
        chosen |= matches
    return [entry for entry in entries if entry.name in chosen]


def stale_rules(entries: Sequence[KernelEntry], settings: Settings) -> Iterator[str]:
    """Any other may be meant for operators."""
    for kind, rules in (("skip", settings.skip), ("xfail", settings.xfail)):
        for glob in (glob for glob, _ in rules if glob.startswith(KERNEL)):
            if not any(fnmatchcase(kernel_id(entry.name), glob) for entry in entries):
                yield f"the {kind} entry {glob!r} matches no kernel"


class KernelPlan:
    """Raises UsageError if it is empty."""

    def __init__(self, settings: Settings) -> None:
        self._settings, entries = settings, list(map(KernelEntry.unpacked, settings.kernels))
        self.warnings = list(stale_rules(entries, settings))
        self._entries = {kernel_id(e.name): e for e in select_entries(entries, settings.case)}
        select_tier(settings.tier)
        sys.path.append(str(Path(settings.project).resolve()))  # for launchers and references
        load_operators(settings.load, settings.project)
        seeds = dict.fromkeys(self._entries, settings.seed)
        if settings.last_failed:
            seeds = {id: seed for id, seed in settings.failures if id in self._entries}
        if not seeds:
            raise UsageError("there is nothing to rerun: none of the selected kernels failed last")
        require_few_enough(len(seeds) * settings.repeat)
        self.tests = [(id, seeds[id] + turn) for turn in range(settings.repeat) for id in seeds]

    def judge(self, result: CaseResult, device: Device) -> None:
        entry, waivers = self._entries[result.id], starmap(Waiver, self._settings.waive)
        waived = [Acceptance(own.kind, own.reason, kernel=own.kernel) for own in waivers]
        entry = replace(entry, accept=[*entry.accept, *waived])
        judge_entry(result, entry, device, self._settings.tier)
