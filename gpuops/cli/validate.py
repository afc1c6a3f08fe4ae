"""`gpuops validate`."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuops.cli.catalog import load_users_modules
from gpuops.cli.heading import describe_run
from gpuops.cli.status import Status
from gpuops.devices.discovery import get_device
from gpuops.pytest_plugin.settings import parse_seed
from gpuops.reporting.terminal import TerminalReport, plain_console
from gpuops.suite.session import run_suite


def validate(
    patterns: Sequence[str],
    device_name: str | None,
    tier: str,
    seed_text: str,
    case_ids: Sequence[str],
    modules: Sequence[str],
) -> Status:
    seed, device = parse_seed(seed_text), get_device(device_name)
    load_users_modules(modules)
    options = [
        *(f"--gpuops-device={device.name}", f"--gpuops-tier={tier}", f"--gpuops-seed={seed}"),
        *(f"--gpuops-operator={each}" for each in patterns),
        *(f"--gpuops-case={each}" for each in case_ids),
        *(f"--gpuops-load={each}" for each in modules),
    ]
    heading = f"{describe_run(device)}\nseed {seed}" + ("" if case_ids else f", {tier} tier")
    with TerminalReport(plain_console(), heading) as report:
        run_suite(options, [*_own_command(), "validate"], report)
    report.summarise(device.name)

    verdicts = {each.verdict for each in report.results}
    if "failed" in verdicts:
        return Status.WRONG
    return Status.PASSED if verdicts == {"passed"} else Status.ENVIRONMENT


def _own_command() -> list[str]:
    """The words that start this very installation, which need not be on the PATH."""
    script = Path(sys.argv[0])
    if script.name != "gpuops":
        return [sys.executable, "-m", "gpuops"]
    found = shutil.which("gpuops")
    return ["gpuops" if found and script.samefile(found) else str(script)]
