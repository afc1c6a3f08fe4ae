"""Starts the real commands, on the CPU device, where a wild access cannot end the process."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from tests.processes import run_command

HERE = Path(__file__).parent
GPUOPS = [sys.executable, "-m", "gpuops"]
PYTEST = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
PYTEST += ["-p", "gpuops.pytest_plugin", "-p", "xdist"]


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict | None

    def results(self, operator):
        """By what follows the operator's name in the id."""
        found = [each for each in self.report["results"] if each["operator"] == operator]
        assert found, f"{operator} has no case"
        return {each["id"].partition("/")[2]: each for each in found}

    def failures(self, operator):
        results = self.results(operator).items()
        return {case: each for case, each in results if each["verdict"] != "passed"}


def run(folder, *command, **variables):
    """Keywords are environment variables, and None removes one. The report is run.json."""
    report = folder / "run.json"
    report.unlink(missing_ok=True)
    merged = os.environ | {"GPUOPS_DEVICE": "cpu", "PYTEST_XDIST_WORKER": None} | variables
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    result = run_command(command, folder, environment)
    print(result.stdout, result.stderr)
    written = json.loads(report.read_text()) if report.exists() else None
    return Outcome(result.returncode, result.stdout, result.stderr, written)


def validate(folder, *arguments, **variables):
    return run(folder, *GPUOPS, "validate", "--json=run.json", *arguments, **variables)
