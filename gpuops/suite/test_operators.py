"""One test for each case of each selected operator, and the coverage gate."""

import traceback
from dataclasses import asdict

import pytest

from gpuops.catalog import BUILT_IN
from gpuops.core.kernel import recording
from gpuops.devices.protocol import Device
from gpuops.errors import DeviceError, GpuopsError
from gpuops.pytest_plugin.settings import SETTINGS
from gpuops.reporting.results import GATE, RESULT_PROPERTY, CaseResult, Verdict
from gpuops.suite.rerun import rerun_command
from gpuops.suite.selection import load_modules, select_cases, select_operators
from gpuops.validation.builds import build_for_a_gpu
from gpuops.validation.case import Case
from gpuops.validation.coverage import missing_cases, missing_gradients
from gpuops.validation.runner import run_case
from gpuops.validation.shapes import TIERS

# Each xdist worker collects every case, so whichever one runs the gate sees them all.
_CASES = pytest.StashKey[list[Case]]()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    stash, settings = metafunc.config.stash, metafunc.config.stash[SETTINGS]
    load_modules(settings.load)
    stash[_CASES] = select_cases(settings.operators, settings.tier, settings.cases)
    # Cases that are picked by id make no claim to cover anything.
    entries = [*stash[_CASES], *([] if settings.cases else [None])]
    metafunc.parametrize("case", entries, ids=[each.id if each else GATE for each in entries])


def test_case(case: Case | None, gpuops_device: Device, request: pytest.FixtureRequest) -> None:
    result = _run(case, gpuops_device, request.config) if case else _gate(request.config)
    if result.verdict != "passed":
        result.rerun = rerun_command(request.config, case.id if case else None, gpuops_device.name)
    request.node.user_properties.append((RESULT_PROPERTY, asdict(result)))
    if result.verdict != "passed":
        pytest.fail(result.describe(), pytrace=False)


def _run(case: Case, device: Device, config: pytest.Config) -> CaseResult:
    settings = config.stash[SETTINGS]
    result = CaseResult(case.id, case.operator.name, case.dtype.name, bool(case.gradient_of))
    try:
        with recording() as kernels:
            worst = run_case(case, device, settings.seed)
        if TIERS[settings.tier].is_full:
            build_for_a_gpu(kernels)
        if worst:
            result.error, result.limit, result.unit = worst.error, worst.limit, worst.unit
    except Exception as error:  # a user's launcher or reference may raise anything
        result.verdict = _verdict(error)
        result.message = str(error) if isinstance(error, GpuopsError) else traceback.format_exc()
    return result


def _gate(config: pytest.Config) -> CaseResult:
    """A user's operator may leave its gradient undeclared. The result's message says so."""
    settings = config.stash[SETTINGS]
    operators = select_operators(settings.operators)
    gaps = missing_cases(operators, config.stash[_CASES], TIERS[settings.tier])
    gaps += missing_gradients([each for each in operators if each in BUILT_IN])
    message = "\n".join(gaps or missing_gradients(operators))
    return CaseResult(GATE, "", "", verdict="failed" if gaps else "passed", message=message)


def _verdict(error: Exception) -> Verdict:
    return "blocked" if isinstance(error, DeviceError | MemoryError) else "failed"
