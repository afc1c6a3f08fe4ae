"""One test for each case of each selected operator, and the coverage gate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from gpuops.errors import DeviceError, GpuopsError
from gpuops.jobs.names import blank_result, item_name
from gpuops.jobs.outcomes import judge_case, judge_coverage
from gpuops.jobs.plan import RunPlan
from gpuops.jobs.skips import conclude, matching_rule
from gpuops.pytest_plugin.device import device_label, open_device
from gpuops.pytest_plugin.stash import RESULT, SEND, SETTINGS
from gpuops.pytest_plugin.workers.transport import sendable
from gpuops.reporting.results import GATE
from gpuops.validation.case import Case


class Suite(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        config, settings = self.config, self.config.stash[SETTINGS]
        if not settings.is_job:
            raise self.CollectError("name the suite to run it: pytest --pyargs gpuops.suite")
        try:
            plan = RunPlan(settings)
            if not config.option.collectonly:
                open_device(config)
        except GpuopsError as error:
            config.stash[SEND]({"error": (isinstance(error, DeviceError), str(error))})
            return
        config.stash[SEND]({"warnings": plan.warnings})
        for case, seed in plan.tests:
            name = item_name(case.id if case else GATE, seed, settings.seed)
            yield CaseItem.from_parent(self, name=name, case=case, plan=plan)


class CaseItem(pytest.Item):
    """Without a case, it is the gate. Every worker has the whole plan, so any one can run that."""

    def __init__(self, *, case: Case | None, plan: RunPlan, **node: Any) -> None:
        super().__init__(**node)
        self._case, self._plan = case, plan
        self.location = self.nodeid.partition("::")[0], 0, self.name  # pytest's way is slow

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def runtest(self) -> None:
        settings, plan = self.config.stash[SETTINGS], self._plan
        result = blank_result(self.nodeid, settings.seed)
        if skip := matching_rule(result.id, settings.skip):
            pytest.skip(skip[1])
        device, result.device = open_device(self.config), device_label(self.config)
        if self._case:
            judge_case(result, self._case, device, plan.tier, plan.printing, plan.using)
            result.message = sendable(result.message.replace(device.name, result.device))
        else:
            judge_coverage(result, plan.operators, plan.cases, plan.tier)
        conclude(result, settings)
        self.stash[RESULT] = result
        if result.is_bad:
            pytest.fail(result.describe(), pytrace=False)
        if result.verdict == "xfailed":
            pytest.xfail(result.reason)
