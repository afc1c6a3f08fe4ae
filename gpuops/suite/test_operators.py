"""A test for each case of each operator and for the coverage gate, or for each project's kernel."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from gpuops.devices.protocol import Device
from gpuops.errors import DeviceError, GpuopsError
from gpuops.jobs.names import blank_result, item_name
from gpuops.jobs.outcomes import judge_case, judge_coverage
from gpuops.jobs.plan import RunPlan
from gpuops.jobs.settings import Settings
from gpuops.jobs.skips import conclude, matching_rule
from gpuops.pytest_plugin.device import device_label, open_device
from gpuops.pytest_plugin.stash import RESULT, SEND, SETTINGS
from gpuops.pytest_plugin.workers.transport import sendable
from gpuops.reporting.results import GATE, CaseResult
from gpuops.validation.case import Case

Judging = Callable[[CaseResult, Device], None]  # runs a test, and fills in its result
PlannedTest = tuple[str, int, Judging]  # with its id and its seed


class Suite(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        config, settings = self.config, self.config.stash[SETTINGS]
        if not settings.is_job:
            raise self.CollectError("name the suite to run it: pytest --pyargs gpuops.suite")
        try:
            tests, warnings = (_of_kernels if settings.kernels else _of_operators)(settings)
            if not config.option.collectonly:
                open_device(config)
        except GpuopsError as error:
            config.stash[SEND]({"error": (isinstance(error, DeviceError), str(error))})
            return
        config.stash[SEND]({"warnings": warnings})
        for id, seed, judge in tests:
            yield CaseItem.from_parent(self, name=item_name(id, seed, settings.seed), judge=judge)


def _of_operators(settings: Settings) -> tuple[list[PlannedTest], list[str]]:
    """Every worker has the whole plan, so any one can run the gate."""
    plan = RunPlan(settings)

    def judge(case: Case | None, result: CaseResult, device: Device) -> None:
        if case:
            judge_case(result, case, device, plan.tier, plan.printing, plan.using)
        else:
            judge_coverage(result, plan.operators, plan.cases, plan.tier)

    tests = ((case.id if case else GATE, seed, partial(judge, case)) for case, seed in plan.tests)
    return list(tests), plan.warnings


def _of_kernels(settings: Settings) -> tuple[list[PlannedTest], list[str]]:
    from gpuops.jobs.kernels.plan import KernelPlan

    plan = KernelPlan(settings)
    return [(id, seed, plan.judge) for id, seed in plan.tests], plan.warnings


class CaseItem(pytest.Item):
    def __init__(self, *, judge: Judging, **node: Any) -> None:
        super().__init__(**node)
        self._judge = judge
        self.location = self.nodeid.partition("::")[0], 0, self.name  # pytest's way is slow

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def runtest(self) -> None:
        settings = self.config.stash[SETTINGS]
        result = blank_result(self.nodeid, settings.seed)
        if skip := matching_rule(result.id, settings.skip):
            pytest.skip(skip[1])
        device, result.device = open_device(self.config), device_label(self.config)
        self._judge(result, device)
        result.message = sendable(result.message)
        conclude(result, settings)
        self.stash[RESULT] = result
        if result.is_bad:
            pytest.fail(result.describe(), pytrace=False)
        if result.verdict == "xfailed":
            pytest.xfail(result.reason)
