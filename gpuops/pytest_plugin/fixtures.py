"""The fixtures: the device, guarded tensors, and comparison."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from gpuops.errors import GpuopsError, KernelFault, ValidationError
from gpuops.pytest_plugin.device import open_device
from gpuops.pytest_plugin.findings import note_findings, rerun_command
from gpuops.pytest_plugin.stash import SETTINGS
from gpuops.pytest_plugin.summary import note_device, note_warning

if TYPE_CHECKING:
    from gpuops.checker.findings import Report
    from gpuops.devices.protocol import Device
    from gpuops.harness.fixture_state import FixtureState
    from gpuops.harness.guarded import GuardedTensor

_STATE = pytest.StashKey["FixtureState"]()


@pytest.fixture(scope="session")
def gpuops_device(pytestconfig: pytest.Config) -> Device:
    """The device that kernels run on. One that is missing is an error, never a skip."""
    try:
        return open_device(pytestconfig)
    except GpuopsError as error:
        message = str(error)
    pytest.fail(message, pytrace=False)


@pytest.fixture
def _gpuops_state(request: pytest.FixtureRequest, gpuops_device: Device) -> Iterator[FixtureState]:
    from gpuops.harness.fixture_state import FixtureState

    item = request.node
    state = FixtureState(gpuops_device, request.config.stash[SETTINGS].seed, item.nodeid)
    item.stash[_STATE] = state
    yield state
    del item.stash[_STATE]  # pytest keeps items to the end, and with them device memory


@pytest.fixture
def make_tensor(_gpuops_state: FixtureState) -> Callable[..., GuardedTensor]:
    """make_tensor(shape, dtype, fill=None, layout="contiguous"): an allocated, guarded tensor."""
    return _gpuops_state.make_tensor


@pytest.fixture
def assert_matches(_gpuops_state: FixtureState) -> Callable[..., None]:
    """assert_matches(actual, expected, ulp=0, rtol=0, atol=0): compares on the host."""
    return _gpuops_state.assert_matches


@pytest.fixture
def check_kernel(request: pytest.FixtureRequest, gpuops_device: Device) -> Callable[..., Report]:
    """check_kernel(launch, reference, ...): `gpuops.check`, failing the test on a failure."""
    from gpuops.checker.check import check
    from gpuops.reporting.findings import records_of_check

    settings = request.config.stash[SETTINGS]
    run_check = partial(check, device=gpuops_device, seed=settings.seed, tier=settings.tier)

    def run(*arguments: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        report = run_check(*arguments, **options)
        for warning in report.warnings:
            note_warning(request.node, warning.describe("check_kernel:"))
        report.raise_for_failure()  # whose findings count only if the test lets it through
        note_findings(request.node, records_of_check(report))
        if report.warnings:
            request.node.add_report_section("call", "gpuops", str(report))
        return report

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Sanitizes the test, and checks the guards within it, so that damage is no teardown error."""
    __tracebackhide__ = True
    device = getattr(item, "funcargs", {}).get("gpuops_device")
    if device is None:
        return (yield)
    from gpuops.ambient import shared_with_other_threads
    from gpuops.emulator.options import sanitizing

    note_device(item, device)
    try:
        device.synchronize()  # for what the test's fixtures launched
        with sanitizing(), shared_with_other_threads():
            yield
        device.synchronize()
        if _STATE in item.stash:
            item.stash[_STATE].verify()
    except (ValidationError, KernelFault) as error:
        error.add_note(f"rerun: {rerun_command(item)}")
        raise
