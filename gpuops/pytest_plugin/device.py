"""This process's device, and what becomes of the process once a fault has ended its use."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from gpuops.errors import DeviceError, KernelFault
from gpuops.pytest_plugin.stash import DEVICE, SEND, SETTINGS

if TYPE_CHECKING:
    from gpuops.devices.protocol import Device


def open_device(config: pytest.Config) -> Device:
    if DEVICE not in config.stash:
        from gpuops.devices.discovery import get_device

        device = config.stash[DEVICE] = get_device(config.stash[SETTINGS].device)
        device.alias = device_label(config)
        if SEND in config.stash:
            from gpuops.emulator.options import sanitizer_warnings
            from gpuops.jobs.versions import versions_for

            warnings = sanitizer_warnings(device.name)
            facts = {
                "devices": {device_label(config): device.description},
                "versions": versions_for(device),
                "is_sanitized": device.is_cpu and not warnings,
                "warnings": warnings,
            }
            config.stash[SEND](facts)
    return config.stash[DEVICE]


def device_label(config: pytest.Config) -> str:
    """The name that the user knows. A worker sees only its own GPU, and calls that cuda:0."""
    return getattr(config, "workerinput", {}).get("gpuops_gpu") or config.stash[DEVICE].name


def late_error(device: Device) -> KernelFault | DeviceError | None:
    """A GPU reports a fault late, and once. From then on, this gives a DeviceError."""
    try:
        device.synchronize()
    except (KernelFault, DeviceError) as error:
        return error
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Finds a fault that a fixture left, or a test that uses none of ours."""
    __tracebackhide__ = True
    yield
    late = late_error(item.config.stash[DEVICE]) if DEVICE in item.config.stash else None
    if isinstance(late, KernelFault):
        raise late


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(
    item: pytest.Item, nextitem: pytest.Item | None
) -> Generator[None, object, object]:
    """Never lets one test's fault fail the tests after it."""
    result = yield
    config, session = item.config, item.session
    if not nextitem or session.shouldfail or DEVICE not in config.stash:
        return result
    if late_error(config.stash[DEVICE]):
        if SEND in config.stash and hasattr(config, "workerinput"):
            config.stash[SEND]({"is_retiring": True})
            os._exit(1)  # pytest-xdist replaces only a worker that dies
        remedy = "run it with -n 1" + " --gpuops-device=cuda" * (SEND not in config.stash)
        session.shouldstop = f"{item.nodeid} left the GPU unusable; to go on past that, {remedy}"
    return result
