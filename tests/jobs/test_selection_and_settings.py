import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from gpuops.errors import UsageError
from gpuops.jobs.plan import RunPlan
from gpuops.jobs.settings import OPTIONS, Settings, SettingSource, resolve
from tests.jobs.running import (
    OPERATORS,
    PYTEST,
    SUITE,
    VALIDATE,
    plain_case,
    run,
    run_pytest,
    validate,
)


def test_list_prints_ids_and_needs_no_device_and_touches_no_report():
    outcome = validate("my_*", "--list", "--dtype=integers", "--case=*/4/*", "--device=cuda:9")
    assert (outcome.status, outcome.report) == (0, None)
    assert {plain_case("my_bad", 4), "my_good/int8/4/contiguous/typical"} < set(
        outcome.stdout.split()
    )
    assert all(re.fullmatch(r"my_\w+/int\d+/4/\S+", e) for e in outcome.stdout.splitlines())


def test_a_soak_takes_new_seeds_and_last_failed_takes_the_seed_that_failed():
    soak = validate("my_bad", "--case=*/[45]/*", "--repeat=3", "--seed=random", "-n0")
    first, failures = soak.report["seed"], [e for e in soak.report["results"] if e["rerun"]]
    assert (soak.status, [each["seed"] - first for each in failures]) == (1, [0, 1, 2])
    assert len({each["message"] for each in failures}) == 3
    assert f"--seed {first + 2} " in failures[2]["rerun"]

    again = run_pytest(*SUITE, "--gpuops-last-failed", "-n1")
    (result,) = again.report["results"]
    assert (again.status, result["seed"], result["message"]) == (1, first, failures[0]["message"])

    Path("mended.py").write_text(Path(OPERATORS).read_text().replace("x.size == 5", "0"))
    mended = [*VALIDATE, "--last-failed", "--load=mended.py", "-n0"]
    assert run(*mended).status == 0
    outcome = run(*mended)
    assert outcome.status == 2
    assert "there is nothing to rerun" in outcome.stderr


PROJECT = """
[tool.gpuops]
load = ["mine.py"]
operator = "my_*"
dtype = ["int32"]
seed = 5
workers = 0
json = "below/run.json"
junit = "out/run.xml"
html = "out/run.html"

[tool.gpuops.skip]
"my_good/*/4/*" = "too small"
"""


def test_pyproject_sets_up_the_command_and_pytest_alike(monkeypatch, tmp_path):
    Path("pyproject.toml").write_text(PROJECT)
    shutil.copy(OPERATORS, "mine.py")
    Path("below").mkdir()
    monkeypatch.chdir("below")
    outcomes = [run(*VALIDATE), run(*PYTEST, "--pyargs", "gpuops.suite")]
    for outcome in outcomes:
        assert (outcome.status, outcome.report["seed"]) == (1, 5)
        assert outcome.report["selection"] == {"operator": ["my_*"], "dtype": ["int32"]}
        assert set(outcome.others("verdict").values()) == {"failed", "skipped"}
    assert outcomes[0].others("message") == outcomes[1].others("message")
    for name in ("run.xml", "run.html"):
        assert plain_case("my_bad", 5) in (tmp_path / "out" / name).read_text()

    # A rerun command works whatever the file selects.
    (tmp_path / "pyproject.toml").write_text(PROJECT.replace('"int32"]', '"int8"]\nshard = "2/2"'))
    again = run(*shlex.split(outcomes[0].others("rerun")[plain_case("my_bad", 5)]))
    assert (again.status, len(again.report["results"])) == (1, 1)


def test_the_tables_job_is_not_that_of_other_tests(tmp_path):
    Path("pyproject.toml").write_text(PROJECT.replace("workers = 0", "shard = '1/2'"))
    found = resolve({}, tmp_path, has_suite=False)
    assert (found.is_job, found.json, found.shard, found.seed) == (False, None, None, 5)
    assert resolve({}, tmp_path, SettingSource({"json": "own.json"}), has_suite=False).is_job


def test_an_entry_point_adds_operators(monkeypatch, tmp_path):
    folder = tmp_path / "site" / "mine-1.0.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(
        "[gpuops.operators]\nmodule = tests.jobs.operators\nobjects = more:OPERATORS\n"
    )
    (folder.parent / "more.py").write_text(
        "from tests.jobs.operators import declare\nOPERATORS = [declare('my_other')]"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder.parent), prepend=os.pathsep)
    outcome = run(*VALIDATE, "my_*", "--json=run.json")
    assert outcome.status == 1
    assert {e["operator"] for e in outcome.report["results"]} == {
        "my_good",
        "my_bad",
        "my_other",
        "",
    }
    assert "my_other" in run(*VALIDATE[:-1], "list", "my_*").stdout


def test_a_bad_option_gets_one_line_under_pytest_too():
    for arguments in (
        ["--gpuops-repeat=0"],
        [*SUITE, "--gpuops-dtype=int33", "--gpuops-operator=exp"],
    ):
        outcome = run(*PYTEST, *arguments)
        assert outcome.status == 4
        (line,) = outcome.stderr.strip().splitlines()
        assert re.search("repeat must be|did you mean 'int3", line)


def test_the_command_has_every_option():
    shown = run(*VALIDATE, "--help").stdout
    assert [key for key in OPTIONS if f"--{key}" not in shown] == ["operator", "waive"]


def test_flags_beat_the_environment_then_ini_keys_then_the_table(tmp_path, monkeypatch):
    table = '[tool.gpuops]\nseed = 1\ntier = "full"\ndevice = "cuda"\nload = "a"\ndtype = "int8"'
    Path("pyproject.toml").write_text(table, encoding="utf-8-sig")
    ini = SettingSource({"seed": "2", "repeat": "4", "load": ["b"]})
    found = resolve({"repeat": "3", "load": ["c"], "dtype": ["bool"]}, tmp_path, ini)
    assert (found.tier, found.seed, found.repeat, found.device) == ("full", 2, 3, "cpu")
    assert (found.load, found.dtype) == (("c", "b", "a"), ("bool",))
    assert resolve({"device": "cuda:1"}, tmp_path).device == "cuda:1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = 1", "there is no setting 'seeds'; did you mean 'seed'"),
        ("list = true", "there is no setting 'list'"),
        ("seed = ", "cannot read"),
        ("seed = true", "seed cannot be True"),
        ("seed = [1]", "seed cannot be [1]"),
        ("json = 3", "json cannot be 3"),
        ("json = ''", "needs the name of a file"),
        ("exitfirst = 'no'", "must be true or false"),
        ("timeout = nan", "the timeout must be"),
        ("timeout = -1", "the timeout must be"),
        ("workers = 1000", "from 0 to 256"),
        ("shard = '0/2'", "I from 1 to N"),
        ("skip = ['add/*']", "needs a reason"),
        ("xfail = {'add/*' = ' '}", "needs a reason"),
        ("xfail = {'add/*' = true}", "needs a reason"),
    ],
)
def test_a_bad_setting_is_refused_with_its_file(text, message, tmp_path):
    Path("pyproject.toml").write_text(f"[tool.gpuops]\n{text}")
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        resolve({}, tmp_path)
    assert "pyproject.toml" in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dtype": ("floats", "int8")}, "none of the selected cases is for int8"),
        ({"case": ("exp/int*",)}, "no case of the quick tier matches"),
        ({"repeat": 999_999}, "a run can have 500,000"),
        ({"last_failed": True, "failures": (("gone/x/y", 0),)}, "are gone or not loaded"),
    ],
)
def test_a_selection_that_cannot_be_run_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        RunPlan(Settings(operator=("exp",), **settings))
