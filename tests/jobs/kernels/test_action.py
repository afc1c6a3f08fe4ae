"""The action's own logic, around a `gpuops` that does what each test needs.

tests/frontends/triton_and_torch/test_example.py runs it around the real one.
"""

import json
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.jobs.kernels.actions import Runner

UPLOAD, RESTORE, SAVE = (
    "github/codeql-action/upload-sarif",
    "actions/cache/restore",
    "actions/cache/save",
)
ECHO = """#!{python}
import json, os, sys
facts = {"words": sys.argv[1:], "folder": os.getcwd(), "cache": os.environ["GPUOPS_CACHE_DIR"]}
open(sys.argv[3], "w").write(json.dumps(facts))
sys.exit(1)
"""


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path, tmp_path / "the runner's temp")
    runner.install("gpuops", ECHO)
    return runner


def test_a_red_job_still_uploads_its_findings_and_saves_its_cache(runner):
    runner.use({})
    assert runner.failed
    assert runner.used[UPLOAD] == {"sarif_file": runner.outputs["sarif"], "category": "gpuops"}
    seen = json.loads(Path(runner.outputs["sarif"]).read_text())
    assert seen["words"] == ["check", "--sarif", runner.outputs["sarif"], "-n", "auto"]
    restored, saved = runner.used[RESTORE], runner.used[SAVE]
    assert Path(seen["cache"]).parent == Path(saved["path"]) == Path(restored["path"])
    assert saved["key"] == restored["restore-keys"] + "7-1"
    assert (runner.temp / "pip").read_text().splitlines()[-1] == str(ROOT)
    assert runner.use({"category": "shard 2"}).used[SAVE]["key"] != saved["key"]


def test_inputs_stay_text(runner, tmp_path):
    text = "$(touch made) `touch made`; *"
    (tmp_path / text).mkdir()
    inputs = dict.fromkeys(["extras", "category", "working-directory"], text)
    runner.use(inputs | {"command": f'check\n  --skip "kernel/a: {text}" $HOME *'})
    seen = json.loads(Path(runner.outputs["sarif"]).read_text())
    assert seen["words"][3:] == ["--skip", f"kernel/a: {text}", "$HOME", "*"]
    assert seen["folder"] == str(tmp_path / text)
    assert (runner.temp / "pip").read_text().splitlines()[-1] == f"{ROOT}[{text}]"
    assert not list(tmp_path.rglob("made"))


def test_nothing_is_uploaded_unasked_or_without_a_file(runner):
    assert UPLOAD not in runner.use({"upload-sarif": "false"}).used
    assert runner.outputs["sarif"]
    for command in ("check 'gemm", ""):
        runner.use({"command": command})
        assert (runner.failed, runner.outputs["sarif"], UPLOAD in runner.used) == (True, "", False)
        assert runner.log.startswith("error: the input `command` is empty, or has a quote")
