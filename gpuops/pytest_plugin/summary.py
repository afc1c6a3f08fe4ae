"""Says which device ran, and what was left unchecked. A job has a fuller summary of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from gpuops.pytest_plugin.stash import SETTINGS

if TYPE_CHECKING:
    from gpuops.devices.protocol import Device

_DEVICE, _SANITIZER, _WARNING = "gpuops_device", "gpuops_sanitizer", "gpuops_warning"


def note_device(item: pytest.Item, device: Device) -> None:
    """On the report, which is how it gets from an xdist worker to the summary."""
    from gpuops.emulator.options import sanitizer_warnings

    item.user_properties.append((_DEVICE, f"{device.name} ({device.description})"))
    item.user_properties += [(_SANITIZER, text) for text in sanitizer_warnings(device.name)]


def note_warning(item: pytest.Item, text: str) -> None:
    """Not with `warnings.warn`, which many projects make an error."""
    item.user_properties.append((_WARNING, text))


def warnings_of(report: pytest.TestReport) -> list[str]:
    properties = getattr(report, "user_properties", ())
    return [f"{report.nodeid}: {text}" for name, text in properties if name == _WARNING]


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if config.stash[SETTINGS].is_job:
        return
    stats = terminalreporter.stats
    reports = [*stats.get("passed", []), *stats.get("failed", [])]
    properties = [pair for report in reports for pair in getattr(report, "user_properties", ())]
    if devices := sorted({value for name, value in properties if name == _DEVICE}):
        from gpuops.reporting.phrases import printable

        seed = config.stash[SETTINGS].seed
        terminalreporter.write_line(f"gpuops: ran on {', '.join(devices)}, seed {seed}")
        warnings = sorted({text for name, text in properties if name == _SANITIZER})
        for text in [*warnings, *(text for report in reports for text in warnings_of(report))]:
            terminalreporter.write_line(printable(f"gpuops: warning: {text}"), yellow=True)
