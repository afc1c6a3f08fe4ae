"""`gpuops report`."""

import json
import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from gpuops.reporting.files import read_report, write_reports
from tests.reporting.runs import result, run_of, shards_of

WHOLE = run_of(*(result(f"exp/float32/{i}") for i in range(6)))
ONE, TWO, THREE = shards_of(WHOLE, 3)
FAILURE = result("exp/float32/2", "failed", message="wrong")


@pytest.fixture
def saved(tmp_path):
    def save(*runs, prefix=""):
        names = [f"{prefix}{number}.json" for number in range(1, len(runs) + 1)]
        for run, name in zip(runs, names, strict=True):
            write_reports(run, json=tmp_path / name)
        return names

    return save


def test_real_shards_merge_into_the_run_that_was_split(command, tmp_path):
    validate = "validate", "exp", "--dtype", "float32", "--repeat", "2"
    for flags in (["--shard=1/2", "--json=1.json"], ["--shard=2/2", "--json=2.json"]):
        assert command(*validate, *flags).returncode == 0
    assert command(*validate, "--json=whole.json").returncode == 0

    outputs = "--json=all.json", "--junit=all.xml", "--html=all.html"
    merged = command("report", "2.json", "1.json", "--baseline", "whole.json", *outputs)
    assert (merged.returncode, merged.stderr) == (0, "")
    assert "Nothing changed." in merged.stdout
    total = read_report(tmp_path / "whole.json").total
    assert len(read_report(tmp_path / "all.json").results) == total
    assert ElementTree.parse(tmp_path / "all.xml").getroot().get("tests") == str(total)
    assert "<title>Passed" in (tmp_path / "all.html").read_text()

    alone = command("report", "1.json")
    assert alone.returncode == 3
    assert "shard 2/2 is missing" in alone.stdout


CUT_SHORT = replace(TWO, results=TWO.results[:1], is_complete=False, stopped_by="SIGTERM")
UNBORN = replace(
    TWO, results=[], is_complete=False, devices={}, versions={}, fingerprint="", total=0
)
FAULTY_SETS = {
    "shard 2/3 is missing": [ONE, THREE],
    "shard 1/3 is duplicated, in 1.json and 2.json": [ONE, ONE, TWO, THREE],
    "shard 2/3 in 2.json is incomplete (SIGTERM)": [ONE, CUT_SHORT, THREE],
    "shard 2/3 in 1.json is incomplete": [UNBORN, ONE, THREE],
    "1.json is from another run (seed 1, not 0); shard 1/3 is": [replace(ONE, seed=1), TWO, THREE],
    "3.json is from another run (tier full": [ONE, TWO, replace(THREE, tier="full")],
    "3.json is from another run (selection": [ONE, TWO, replace(THREE, fingerprint="0")],
    "3.json is from another run (device cuda": [ONE, TWO, replace(THREE, devices={"cuda:0": ""})],
    "4.json is from another run (shards 1, not 3)": [ONE, TWO, THREE, WHOLE],
    "do not hold the cases": [ONE, TWO, replace(THREE, results=TWO.results)],
    "to compare two, use --baseline": [WHOLE, WHOLE],
    "999,999,999,989 more are missing": [replace(ONE, shard=(1, 10**12))],
}


@pytest.mark.parametrize("words", FAULTY_SETS)
def test_a_faulty_set_of_shards_is_named_and_never_green(in_process, saved, words):
    status, out, _ = in_process("report", *saved(*FAULTY_SETS[words]), "--json", "merged.json")
    assert (status, words in out) == (3, True), out
    assert in_process("report", "merged.json")[0] == 3


def test_a_failure_is_status_1_and_a_second_try_does_not_hide_it(in_process, saved):
    failed = replace(THREE, results=[FAILURE, THREE.results[1]])
    for shards in ([ONE, TWO, failed], [failed, THREE], [THREE, failed]):
        status, out, _ = in_process("report", *saved(*shards))
        assert (status, "FAILED exp/float32/2" in out) == (1, True)


def test_shards_may_differ_in_gpu_and_driver_or_hold_only_skips(in_process, saved, tmp_path):
    skips = [replace(each, verdict="skipped", reason="slow") for each in ONE.results]
    other = replace(TWO, devices={"cpu": "another"}, versions=TWO.versions | {"nvrtc": "13.5"})
    files = saved(replace(ONE, results=skips), other, THREE)
    status, out, _ = in_process("report", *files, "--json", "merged.json")
    assert (status, "the shards differ in nvrtc: 13.0.88, 13.5" in out) == (0, True)
    merged = read_report(tmp_path / "merged.json")
    on_another = [each.id for each in merged.results if merged.devices[each.device] == "another"]
    assert on_another == [each.id for each in TWO.results]


def sections(text):
    found = re.findall(r"^(\w[\w ]+) \(\d+\)\n((?:  .*\n)+)", text, re.MULTILINE)
    return {title: [each.strip() for each in lines.splitlines()] for title, lines in found}


def test_a_comparison_shows_each_kind_of_change(in_process, saved):
    pairs = {
        "same": ({}, {}),
        "breaks": ({}, {"verdict": "failed"}),
        "mends": ({"verdict": "failed"}, {}),
        "hides": ({"verdict": "failed"}, {"verdict": "skipped"}),
        "creeps": ({}, {"error": 2.0}),
        "grows": ({}, {"error": 4.0}),
        "shrinks": ({}, {"error": 0.0}),
        "loosens": ({}, {"limit": 9.0}),
    }
    old, new = ([result(f"a/b/{id}", **pair[i]) for id, pair in pairs.items()] for i in (0, 1))
    before = run_of(*old, result("a/b/goes"))
    after = run_of(*new, result("a/b/comes", "failed"), versions={"gpuops": "0.1.0", "nvrtc": "14"})
    baseline = [f"--baseline={each}" for each in saved(*shards_of(before, 2), prefix="old")]
    status, out, _ = in_process("report", *saved(after), *baseline)
    assert status == 1
    assert sections(out) == {
        "Circumstances": ["nvrtc: 13.0.88 -> 14"],
        "New failures": ["a/b/breaks: passed -> failed", "a/b/comes: absent -> failed"],
        "Fixed": ["a/b/mends: failed -> passed"],
        "Other verdicts that changed": ["a/b/hides: failed -> skipped"],
        "Cases that came": ["a/b/comes"],
        "Cases that went": ["a/b/goes"],
        "Errors that grew": [
            "a/b/grows: 1 ULP, tolerance 4 -> 4 ULP, tolerance 4, and 1 more case of a b"
        ],
        "Errors that shrank": ["a/b/shrinks: 1 ULP, tolerance 4 -> 0 ULP, tolerance 4"],
        "Tolerances that changed": ["a/b/loosens: 1 ULP, tolerance 4 -> 1 ULP, tolerance 9"],
    }


def test_a_comparison_says_what_it_cannot_compare(in_process, saved):
    before = run_of(result("a/b/c", error=2.0), seed=1, is_complete=False)
    new, old = saved(run_of(result("a/b/c")), before)
    status, out, _ = in_process("report", new, "--baseline", old)
    assert (status, sections(out)) == (0, {"Circumstances": ["seed: 1 -> 0"]})
    assert "in the baseline, the run is incomplete" in out
    assert "errors are not compared" in out


BAD_REPORTS = {
    "version 2; upgrade gpuops": lambda document: json.dumps(document | {"version": 2}),
    "it is not JSON": lambda document: json.dumps(document)[:-9],
    "is not a gpuops-report file": lambda document: "{}",
    "there is no shard 4/3": lambda document: json.dumps(document | {"shard": [4, 3]}),
    "results[0].verdict is missing": lambda document: json.dumps(
        document | {"results": [{"id": "a", "operator": "a", "dtype": "a"}]}
    ),
}


@pytest.mark.parametrize("words", BAD_REPORTS)
def test_a_bad_report_gets_one_line_and_nothing_is_written(command, saved, tmp_path, words):
    good, bad = saved(ONE, TWO)
    (tmp_path / bad).write_text(BAD_REPORTS[words](json.loads((tmp_path / bad).read_text())))
    result = command("report", good, bad, "--html", "page.html")
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(f"error: cannot read 2.json: .*{re.escape(words)}.*\n", result.stderr)
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf, -1.0, 1e308])
def test_odd_text_and_numbers_in_a_report_do_no_harm(in_process, saved, number):
    odd = "[red]\x1b[2J\ud800"
    numbers = dict.fromkeys(("error", "limit", "seconds"), number)
    texts = dict.fromkeys(("unit", "message", "rerun", "reason", "device"), odd)
    results = [result(f"{odd}{e}/{odd}", e, **texts, **numbers) for e in ("passed", "failed")]
    results.append(result("a/b", error=number, unit=""))
    results.append(result("b/b", limit=None))
    run = run_of(*results, devices={odd: odd}, versions={odd: odd}, warnings=[odd], seconds=number)
    before = replace(run, results=[replace(each, error=2.0) for each in results])
    *new, old = saved(*shards_of(run, 2), before)
    status, out, _ = in_process("report", *new, "--baseline", old, "--html=page", "--junit=xml")
    assert (status, "\x1b" in out, "[red]\\x1b[2J\\ud800" in out) == (1, False, True)


def test_an_output_never_replaces_an_input(in_process, saved, tmp_path):
    status, _, errors = in_process("report", *saved(ONE, TWO), "--json", "./2.json")
    assert (status, "it is one of the reports to read" in errors) == (2, True)
    assert read_report(tmp_path / "2.json") == TWO
