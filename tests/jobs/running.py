import json
import sys
from pathlib import Path
from typing import NamedTuple

from tests.processes import run_command

OPERATORS = str(Path(__file__).with_name("operators.py"))
STAND_IN_GPUS = Path(__file__).with_name("stand_in_gpus")
VALIDATE = [sys.executable, "-m", "gpuops", "validate"]
PYTEST = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
PYTEST += ["-p", "gpuops.pytest_plugin", "-p", "xdist"]
SUITE = ["--pyargs", "gpuops.suite", f"--gpuops-load={OPERATORS}"]


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict | None  # what run.json holds afterwards

    def others(self, field="cause"):
        """By id, for the tests that did not simply pass."""
        return {e["id"]: e[field] for e in self.report["results"] if e["verdict"] != "passed"}


def read_report():
    return json.loads(Path("run.json").read_text()) if Path("run.json").exists() else None


def run(*command):
    Path("run.json").unlink(missing_ok=True)
    result = run_command(command)
    print(result.stdout, result.stderr)
    return Outcome(result.returncode, result.stdout, result.stderr, read_report())


def validate(*arguments):
    return run(*VALIDATE, *arguments, "--load", OPERATORS, "--json", "run.json")


def run_pytest(*arguments):
    return run(*PYTEST, *arguments, "--gpuops-json=run.json")


def plain_case(operator, size):
    return f"{operator}/int32/{size}/contiguous/typical"
