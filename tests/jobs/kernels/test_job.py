"""One run of a project whose kernels go wrong in every way, and a few runs of its parts."""

import re
import shlex

import pytest

from tests.jobs.kernels.running import FILE, LAUNCHER, PROJECT, check, line_of, run, write_project

RACE = '{ kind = "race", line = "last_thread=threadIdx.x", reason = "nothing reads it" }'
TAIL = '{ kind = "out-of-bounds", reason = "buffers are padded"'
TABLES = {
    "right": FILE,
    "crashes": LAUNCHER + 'launcher = "launchers.py:crash"',
    "hangs": LAUNCHER + 'launcher = "launchers:hang"\ntimeout = 1',
    "launched": LAUNCHER + 'launcher = "launchers.py:negate"\nlayouts = "aligned"',
    "alike": 'file = "negate.cu"\nlike = "negative"\nkernel = "neg*"\nmax-elements = 16',
    "misnamed": FILE + 'kernel = "negated"',
    "uncompiled": FILE + "define = { value = 1 }",
    "accepted": FILE + f'define = "RACE"\naccept = [{RACE}]',
    "second_race": FILE + f'define = ["RACE", "SECOND_RACE"]\naccept = [{RACE}]',
    "behind_a_race": FILE + f'define = ["RACE", "WRONG"]\naccept = [{RACE}]',
    "hiding": FILE + f'define = "TAIL"\naccept = [{TAIL} }}]',
    "confined": FILE + f'define = "TAIL"\naccept = [{TAIL}, unless = "N % 4 == 0" }}]',
    "too_narrow": FILE + f'define = "TAIL"\naccept = [{TAIL}, unless = "N % 2 == 0" }}]',
    "stale": FILE + f"accept = [{RACE}]",
    "stale_error": FILE + f"accept = [{RACE}]\nwarnings-as-errors = true",
    "skipped": FILE,
    "expected": FILE + 'define = "RACE"',
}
SETTINGS = """skip = { "kernel/skipped" = "not today", "kernel/gone" = "it was removed" }
xfail = { "kernel/expected" = "a known race" }
coverage = "run.lcov"
operator = ["no_such_operator"]"""


def at(text):
    return f"negate.cu:{line_of(PROJECT / 'negate.cu', text)}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a project's kernels")
    tables = (f'name = "{name}"\n{table}\n' for name, table in TABLES.items())
    write_project(folder, *tables, settings=SETTINGS)
    (folder / "below").mkdir()
    return folder


@pytest.fixture(scope="module")
def job(folder):
    return check(folder, cwd="below")


def table_of(folder, name):
    line = line_of(folder / "pyproject.toml", f'name = "{name}"') - 1
    return f"pyproject.toml:{line}"


def test_every_kernel_gets_its_own_verdict(job):
    results = job.report["results"]
    assert [own["operator"] for own in results] == list(TABLES)
    assert {own["operator"]: own["cause"] for own in results if own["verdict"] == "failed"} == {
        **{"crashes": "crash", "hangs": "timeout", "uncompiled": "compile"},
        "misnamed": "exception",
        **dict.fromkeys(["second_race", "hiding", "too_narrow"], "fault"),
        **dict.fromkeys(["behind_a_race", "stale_error"], "mismatch"),
    }
    assert (job.status, job.stderr, job.report["is_complete"]) == (1, "", True)
    assert "6 passed, 9 failed, 1 skipped, 1 failed as expected on cpu" in job.stdout
    assert job.report["warnings"] == ["the skip entry 'kernel/gone' matches no kernel"]


def test_what_has_no_line_of_its_own_is_shown_at_its_table(job, folder):
    assert job.findings("crashes") == [("error", "crash", table_of(folder, "crashes"))]
    assert job.findings("hangs") == [("error", "timeout", table_of(folder, "hangs"))]
    assert job.findings("misnamed") == [("error", "usage", table_of(folder, "misnamed"))]
    assert "time limit of 1 s" in job["hangs"]["message"]
    assert job.findings("uncompiled") == [("error", "compile", at("float value"))]


def test_an_accepted_finding_passes_and_is_still_shown(job):
    assert job.findings("accepted") == [("accepted", "race", at("last_thread ="))]
    assert f"ACCEPTED race at {at('last_thread =')}: nothing reads it" in job.stdout
    suppressions = [own["suppressions"] for own in job.sarif["runs"][0]["results"]]
    reasons = {own["justification"] for listed in suppressions for own in listed}
    assert reasons >= {"nothing reads it", "a known race"}


def test_an_acceptance_takes_one_race_and_not_the_next(job):
    assert job.findings("second_race") == [
        ("error", "race", at("last_block = i")),
        ("accepted", "race", at("last_thread =")),
    ]


def test_values_are_compared_behind_an_accepted_race(job):
    assert job.findings("behind_a_race") == [
        ("error", "wrong-value", at("y[i] = value")),
        ("accepted", "race", at("last_thread =")),
    ]
    assert 'give where = "N <= 16, N <= 7"' in job["behind_a_race"]["message"]


def test_what_stops_a_launch_is_accepted_only_outside_stated_conditions(job):
    read = "out-of-bounds", at("-x[i]")
    assert job.findings("hiding") == [("error", *read)]
    assert "It is not accepted, since it may hide other bugs" in job["hiding"]["message"]
    assert job.findings("confined") == [("accepted", *read)]
    assert job.findings("too_narrow") == [("error", *read), ("accepted", *read)]


def test_an_acceptance_that_matches_nothing_warns_and_can_fail(job, folder):
    for name, severity in [("stale", "warning"), ("stale_error", "error")]:
        assert job.findings(name) == [(severity, "stale-acceptance", table_of(folder, name))]
    assert "The acceptance of race at 'last_thread=threadIdx.x' matches no finding" in job.stdout


def test_coverage_outlives_the_crashes_and_a_pass_names_its_unreached_lines(job, folder):
    lcov = (folder / "run.lcov").read_text()
    line = at("last_block = i").partition(":")[2]
    assert re.search(rf"(?s)SF:[^\n]*negate\.cu\n.*\nDA:{line},[1-9]", lcov)
    assert f"lines:\n    {at('printf')}: printf" in job.stdout.partition("kernel/right")[2][:200]


def test_the_rerun_command_checks_that_kernel_alone(job, folder):
    again = run(folder, *shlex.split(job["second_race"]["rerun"]), "-n0")
    assert (again.status, again.report["total"]) == (1, 1)
    assert again["second_race"]["message"] == job["second_race"]["message"]
    assert {own["rerun"] for own in again["second_race"]["findings"]} == {
        job["second_race"]["rerun"]
    }


def test_a_wrong_parameter_is_a_usage_error(tmp_path, in_process):
    write_project(tmp_path, 'name = "typo"\n' + FILE.replace("x[N]", "xs[N]"))
    outcome = check(tmp_path, "-n0")
    assert (outcome.status, outcome.report["verdict"]) == (2, "failed")
    assert outcome.findings("typo") == [("error", "usage", table_of(tmp_path, "typo"))]
    assert "negate has no parameter 'xs'" in outcome.stdout
    assert in_process("report", "run.json").status == 2


def test_shards_merge_unless_a_kernel_changed_between_them(tmp_path, in_process):
    waiver = 'waive = { "negate:race" = "as under gpuops run" }'
    racy = f'name = "racy"\ndefine = ["RACE", "SECOND_RACE"]\n{FILE}'
    write_project(tmp_path, FILE, racy, settings=waiver)

    def shard(number):
        outcome = check(tmp_path, f"--shard={number}/2", f"--json={number}.json", "-n0")
        assert outcome.status == 0
        assert "1 passed, 0 failed" in outcome.stdout

    shard(1), shard(2)
    assert in_process("report", "1.json", "2.json").status == 0
    with (tmp_path / "negate.cu").open("a") as file:
        file.write("// changed\n")
    shard(2)
    merged = in_process("report", "1.json", "2.json")
    assert merged.status == 3
    assert "kernel/" in merged.stdout


def test_one_file_writes_the_same_reports_and_a_rerun_of_its_own(tmp_path, in_process):
    write_project(tmp_path)
    flags = ["--reference", "numpy:negative", "--signature", "x[N] -> y[N]", "--where", "N <= 16"]
    flags += ["--threads", "32", "-D", "RACE", "--no-deterministic"]
    first = in_process("check", "negate.cu", *flags, "--json=run.json", "--sarif=run.sarif")
    assert (first.status, first.report["verdict"]) == (1, "failed")
    assert first.findings("negate") == [("error", "race", at("last_thread ="))]
    assert [own["ruleId"] for own in first.sarif["runs"][0]["results"]] == ["race"]
    _, _, rerun = first["negate"]["rerun"].partition(" check ")
    assert in_process("check", *shlex.split(rerun)).stdout == first.stdout

    refused = in_process("check", "negate.cu", *flags, "--kernel=gone", "--json=run.json")
    assert (refused.status, refused.report["verdict"]) == (2, "blocked")


def test_a_warning_of_the_checks_own_can_be_an_error_or_accepted(tmp_path, in_process):
    loose = f"{FILE}atol = 1e30\n"
    accepted = (
        f'name = "known"\n{loose}accept = [{{ kind = "loose-limit", reason = "a smoke test" }}]'
    )
    write_project(tmp_path, loose, accepted)
    outcome = check(tmp_path, "--warnings-as-errors", "-n0")
    assert [own["verdict"] for own in outcome.report["results"]] == ["failed", "passed"]
    assert [own[:2] for own in outcome.findings("negate")] == [("error", "loose-limit")]
    assert "--warnings-as-errors" in outcome["negate"]["rerun"]
    assert check(tmp_path, "--last-failed", "--list").stdout == "kernel/negate\n"
