"""The files that a release wrote still open whole. The commands run in this process."""

import json
import re
import sys

import numpy as np
import pytest

import gpuops
from tests.released import internals
from tests.released.commands import BENCH, LOAD, NEGATE, SAVED_INPUTS
from tests.released.digests import numpy_digest


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpuops", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            internals.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def without_additions(now, stored):
    if isinstance(now, dict) and isinstance(stored, dict):
        return {key: without_additions(now[key], stored[key]) for key in stored if key in now}
    if isinstance(now, list | tuple) and isinstance(stored, list) and len(now) == len(stored):
        return list(map(without_additions, now, stored))
    return now


def assert_holds_all_of(now, path):
    stored = json.loads(path.read_text())
    del stored["version"]  # a later format may take its place
    assert without_additions(now, stored) == stored


def test_a_report_is_read_and_written_again_whole(release, run, tmp_path):
    status, text = run("report", release / "report.json", "--json", "again.json")
    assert status == 1, text
    assert_holds_all_of(json.loads((tmp_path / "again.json").read_text()), release / "report.json")


@pytest.mark.parametrize("name", SAVED_INPUTS)
def test_saved_inputs_find_their_fault_again(release, run, name):
    element, fault, kind = SAVED_INPUTS[name]
    replay = ["check", *NEGATE, f"-DT={element}", "--replay", release / name]
    status, text = run(*replay, f"-D{fault}")
    assert (status, re.findall("FAILED (.*)", text)) == (1, [kind]), text
    status, text = run(*replay)
    assert status == 0, text


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_saved_inputs_reach_the_launcher_bit_for_bit(release, dtype):
    path, seen = release / f"inputs-{dtype}.npz", []

    def launch(x, out):
        seen.append(x.get().tobytes())
        gpuops.ops.negative(x, out=out)

    assert gpuops.check(launch, np.negative, [dtype], device="cpu", replay=path).ok
    with np.load(path) as file:
        assert file["input0"].tobytes() in seen


def test_counts_serve_as_a_baseline(release, run):
    path = release / "bench.json"
    assert_holds_all_of(internals.read_bench(path), path)
    status, text = run(*BENCH, "--baseline", path)
    is_same_compiler = (
        json.loads(path.read_text())["versions"]["nvrtc"] == internals.nvrtc_version()
    )
    assert status == 0 or (not is_same_compiler and "REGRESSION" in text), text
    assert "the baseline lacks" not in text


def test_a_crosscheck_record_is_replayed(release, python):
    path = release / "crosscheck.json"
    assert_holds_all_of(internals.read_crosscheck(path), path)
    stored = json.loads(path.read_text())
    ran = python("-m", "gpuops", "crosscheck", "--replay", path, *LOAD)
    assert "against a record of a stand-in for tests, no GPU" in ran.stdout, ran.stderr
    counts = {kind: int(n) for n, kind in re.findall(r"(\d+) (\w+)", ran.stdout.splitlines()[-1])}
    outcome = ran.returncode, counts.get("explained", 0), counts.get("stale", 0)
    replayed, stale = (0, len(stored["entries"]), 0), (3, 0, len(stored["entries"]))
    # Other PTX or other inputs make a record stale, by design.
    is_alike = stored["versions"]["nvrtc"] == internals.nvrtc_version()
    is_alike &= (release / f"draws-{numpy_digest()}.tsv").exists()
    assert outcome in ([replayed] if is_alike else [replayed, stale]), ran.stdout
