"""Runs actionlint, which must be on the PATH with shellcheck, on the workflows and the action.

It reads the steps of workflows only, so the action's are given to it as a workflow's.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent

if not (shutil.which("actionlint") and shutil.which("shellcheck")):
    sys.exit("error: this needs actionlint and shellcheck")
action = yaml.safe_load((ROOT / "action.yml").read_text())
outputs = {name: output["value"] for name, output in action["outputs"].items()}
job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": action["runs"]["steps"]}
inputs = {name: given | {"type": "string"} for name, given in action["inputs"].items()}
as_workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
workflows = [*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("examples/.github/workflows/*.yml")]
runs = [
    subprocess.run(["actionlint", *workflows], cwd=ROOT),
    subprocess.run(
        ["actionlint", "-stdin-filename", "action.yml", "-"], input=yaml.dump(as_workflow).encode()
    ),
]
sys.exit(max(run.returncode for run in runs))
