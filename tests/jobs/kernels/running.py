import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tests.processes import run_command

PROJECT = Path(__file__).with_name("project")
FILE = """file = "negate.cu"
reference = "launchers.py:reference"
signature = "x[N] -> y[N]"
where = "N <= 16"
threads = 32
aligned = true
domain = [-1, 1]
"""
LAUNCHER = """reference = "numpy:negative"
signature = "x: f32[N] -> y: f32[N]"
where = "N <= 16"
"""


def write_project(folder, *tables, settings=""):
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    head = f'[tool.gpuops]\njson = "run.json"\nsarif = "run.sarif"\n{settings}\n'
    (folder / "pyproject.toml").write_text("\n[[tool.gpuops.kernel]]\n".join([head, *tables]))


def line_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().split("\n"), 1) if text in line)
    return number


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict
    sarif: dict

    def __getitem__(self, name):
        (result,) = (own for own in self.report["results"] if own["id"] == f"kernel/{name}")
        return result

    def findings(self, name):
        """Each as its severity or `accepted`, its kind, and its file's name with its line."""
        return [
            (
                "accepted" if found["accepted"] else found["severity"],
                found["kind"],
                f"{Path(found['file']).name}:{found['line']}",
            )
            for found in self[name]["findings"]
        ]


def run(folder, *command, cwd="."):
    variables = os.environ | {"GPUOPS_DEVICE": "cpu"}
    variables.pop("PYTEST_XDIST_WORKER", None)
    result = run_command(command, folder / cwd, variables)
    print(result.stdout, result.stderr)
    files = (folder / name for name in ("run.json", "run.sarif"))
    reports = (json.loads(file.read_text()) if file.exists() else {} for file in files)
    return Outcome(result.returncode, result.stdout, result.stderr, *reports)


def check(folder, *arguments, cwd="."):
    return run(folder, sys.executable, "-m", "gpuops", "check", *arguments, cwd=cwd)
