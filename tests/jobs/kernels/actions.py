"""Runs action.yml's steps as a runner would. Another action's step is only recorded.

It knows just the expressions that the action and the example's workflow use.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from gpuops.compiler.cache import cache_folder
from tests.conftest import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
# Installing takes minutes, so `python -m pip` only writes down its arguments.
_PYTHON = """#!/bin/bash
if [ "$2" = pip ]; then printf '%s\\n' "$@" > "$RUNNER_TEMP/pip"; else exec "{python}" "$@"; fi
"""
_GPUOPS = "#!{python}\nfrom gpuops.cli import main\nmain()\n"


class Runner:
    def __init__(self, workspace, temp):
        self.workspace, self.temp = workspace, temp
        (temp / "bin").mkdir(parents=True)
        self.install("python", _PYTHON)
        self.install("gpuops", _GPUOPS)

    def install(self, name, script):
        (self.temp / "bin" / name).write_text(script.replace("{python}", sys.executable))
        (self.temp / "bin" / name).chmod(0o755)

    def use(self, inputs):
        """Sets `failed`, `log`, `used` (other actions' inputs, by name) and `outputs`."""
        assert inputs.keys() <= ACTION["inputs"].keys()
        given = {name: inputs.get(name, own["default"]) for name, own in ACTION["inputs"].items()}
        self._context = {f"inputs.{name}": value for name, value in given.items()}
        self._context |= {"github.run_id": "7", "github.run_attempt": "1"}
        self.failed, self.log, self.used = False, "", {}
        for step in ACTION["runs"]["steps"]:
            if not self._holds(step.get("if")):
                continue
            if "uses" in step:
                self._record(step["uses"].partition("@")[0], self._filled(step["with"]))
            else:
                self._run(step)
        self.outputs = self._filled({n: own["value"] for n, own in ACTION["outputs"].items()})
        return self

    def _record(self, action, inputs):
        """A restored cache has what the other tests have compiled."""
        self.used[action] = inputs
        if action == "actions/cache/restore" and not Path(inputs["path"]).exists():
            (restored := Path(inputs["path"], "gpuops")).mkdir(parents=True)
            for section in ("cpu", "nvrtc"):
                (cache_folder() / section).mkdir(parents=True, exist_ok=True)
                (restored / section).symlink_to(cache_folder().absolute() / section)

    def _holds(self, condition):
        if condition is None:
            return not self.failed
        first, *others = _EXPRESSION.fullmatch(condition)[1].split(" && ")
        assert first == "!cancelled()"
        comparisons = (re.fullmatch(r"(\S+) (==|!=) '(.*)'", other).groups() for other in others)
        return all(
            (self._value(name) == text) == (sign == "==") for name, sign, text in comparisons
        )

    def _value(self, name):
        return self._context.get(name, "") if name.startswith("steps.") else self._context[name]

    def _filled(self, texts):
        return {
            name: _EXPRESSION.sub(lambda found: self._value(found[1]), text)
            for name, text in texts.items()
        }

    def _run(self, step):
        assert step["shell"] == "bash"
        assert "${{" not in step["run"], "an input would become part of the script"
        (output := self.temp / "output").write_text("")
        variables = os.environ | self._filled(step.get("env", {}))
        variables |= {"RUNNER_OS": "Linux", "RUNNER_ARCH": "X64", "RUNNER_TEMP": str(self.temp)}
        variables |= {"GITHUB_ACTION_PATH": str(ROOT), "GITHUB_OUTPUT": str(output)}
        variables["PATH"] = f"{self.temp / 'bin'}:{variables['PATH']}"
        variables["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "1"  # a second would import everything again
        variables.pop("PYTEST_XDIST_WORKER", None)
        folder = self._filled({"": step.get("working-directory", ".")})[""]
        result = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=Path(self.workspace, folder),
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        print(result.stdout)
        self.log += result.stdout
        self.failed |= bool(result.returncode)
        prefix = f"steps.{step.get('id')}"
        self._context[f"{prefix}.outcome"] = "failure" if result.returncode else "success"
        for name, _, value in (line.partition("=") for line in output.read_text().splitlines()):
            self._context[f"{prefix}.outputs.{name}"] = value
