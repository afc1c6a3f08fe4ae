"""A test's findings: those that a fixture or a session noted, and that of the error it raised."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from gpuops.errors import GpuopsError
from gpuops.pytest_plugin.device import device_label
from gpuops.pytest_plugin.stash import DEVICE, SETTINGS

if TYPE_CHECKING:
    from gpuops.reporting.findings import FindingRecord

_NOTED = pytest.StashKey["list[FindingRecord]"]()


def note_findings(item: pytest.Item, findings: Iterable[FindingRecord]) -> None:
    item.stash.setdefault(_NOTED, []).extend(findings)


def findings_of(item: pytest.Item, error: BaseException | None) -> list[FindingRecord]:
    findings = list(item.stash.get(_NOTED, []))
    if isinstance(error, GpuopsError):
        from gpuops.frontends.session import incident_of
        from gpuops.reporting.raised import records_of_error

        findings += [] if incident_of(error) else records_of_error(error)
    return [replace(finding, rerun=rerun_command(item)) for finding in findings]


def rerun_command(item: pytest.Item) -> str:
    config, settings = item.config, item.config.stash[SETTINGS]
    test = f"{os.path.relpath(item.path)}::{item.nodeid.partition('::')[2]}"
    flags = [f"--gpuops-seed={settings.seed}"]
    device = device_label(config).partition("@")[0] if DEVICE in config.stash else settings.device
    flags += [f"--gpuops-device={device}"] * bool(device)
    flags += [f"--gpuops-tier={settings.tier}"] * (settings.tier != "quick")
    flags += ["--gpuops-emulate"] * config.option.gpuops_emulate
    return shlex.join(["pytest", test, *flags])
