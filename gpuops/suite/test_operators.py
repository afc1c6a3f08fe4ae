"""One test for each case of each selected operator."""

import traceback
from dataclasses import asdict

import pytest

from gpuops.devices.protocol import Device
from gpuops.errors import DeviceError, GpuopsError
from gpuops.pytest_plugin.settings import SETTINGS
from gpuops.reporting.results import RESULT_PROPERTY, CaseResult, Verdict
from gpuops.suite.rerun import rerun_command
from gpuops.suite.selection import load_modules, select_cases
from gpuops.validation.cases import Case
from gpuops.validation.runner import Trial


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    settings = metafunc.config.stash[SETTINGS]
    load_modules(settings.load)
    cases = select_cases(settings.operators, settings.tier, settings.cases)
    metafunc.parametrize("case", cases, ids=[case.id for case in cases])


def test_case(case: Case, gpuops_device: Device, request: pytest.FixtureRequest) -> None:
    result = CaseResult(case.id, case.operator.name, case.dtype.name)
    try:
        if worst := Trial(case, gpuops_device, request.config.stash[SETTINGS].seed).run():
            result.error, result.limit, result.unit = worst.error, worst.limit, worst.unit
    except Exception as error:  # a user's launcher or reference may raise anything
        result.verdict = _verdict(error)
        result.message = str(error) if isinstance(error, GpuopsError) else traceback.format_exc()
        result.rerun = rerun_command(request.config, case.id, gpuops_device.name)
    request.node.user_properties.append((RESULT_PROPERTY, asdict(result)))
    if result.verdict != "passed":
        pytest.fail(result.describe(), pytrace=False)


def _verdict(error: Exception) -> Verdict:
    return "blocked" if isinstance(error, DeviceError | MemoryError) else "failed"
