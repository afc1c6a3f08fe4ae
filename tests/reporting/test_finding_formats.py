"""Made-up findings in SARIF, in stored reports and on the page; and the maps of wrong elements."""

import json
import math
import re
from dataclasses import replace
from html.parser import HTMLParser
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from gpuops.harness.error_maps import error_map
from gpuops.harness.places import MAX_MAP_CELLS, Place
from gpuops.reporting.files import read_report, write_reports
from gpuops.reporting.findings import FindingRecord, placed
from tests.reporting.runs import result, run_of, shards_of

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&]]>[a](https://b) {{7*7}} \x1b\0\udc80"


def race(file="src/k.cu", shift=0, **fields):
    code = ("a[i] = x;", "y = a[j];")
    sides = [Place(file, shift + n, f"side {n}", True, code, shift + 1) for n in (1, 2)]
    return placed(FindingRecord("race", "it races", **{"kernel": "k"} | fields), sides)


def failing(*findings):
    return run_of(
        *(result(f"k/float32/{i}", "failed", findings=[one]) for i, one in enumerate(findings))
    )


@pytest.fixture
def sarif(tmp_path, in_process):
    def convert(*runs):
        for number, run in enumerate(runs):
            write_reports(run, json=tmp_path / f"{number}.json")
        in_process("report", *(f"{number}.json" for number in range(len(runs))), "--sarif=s")
        log = json.loads((tmp_path / "s").read_text())
        assert log["version"] == "2.1.0"
        return log["runs"][0]

    return convert


def test_each_result_has_what_github_needs(sarif):
    warning = FindingRecord("new-kind", "so", "warning", file="/elsewhere/a b.cu", line=3)
    run = sarif(failing(race(), warning, race(accepted="benign")))
    rules = run["tool"]["driver"]["rules"]
    assert all(rule[key]["text"] for rule in rules for key in ("shortDescription", "help"))
    assert [one["level"] for one in run["results"]] == ["error", "warning", "note"]
    assert all(rules[one["ruleIndex"]]["id"] == one["ruleId"] for one in run["results"])
    error, outside, accepted = run["results"]
    assert error["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "src/k.cu", "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": 1, "snippet": {"text": "a[i] = x;"}},
    }
    assert [other["id"] for other in error["relatedLocations"]] == [1]
    assert "[k.cu:2](1): side 2" in error["message"]["text"]
    place = outside["locations"][0]["physicalLocation"]["artifactLocation"]
    assert place == {"uri": "file:///elsewhere/a%20b.cu"}
    assert [own["justification"] for own in accepted["suppressions"]] == ["benign"]
    assert run["invocations"][0]["executionSuccessful"]


def test_a_fingerprint_outlasts_a_move_and_tells_findings_apart(sarif):
    def fingerprints(*findings):
        return [str(one["partialFingerprints"]) for one in sarif(failing(*findings))["results"]]

    assert fingerprints(race()) == fingerprints(race(shift=40, case="another"))
    assert len(set(fingerprints(race(), race(shift=40), race(kernel="k2"), race("b.cu")))) == 4


def test_what_has_no_line_in_a_file_is_a_notification(sarif):
    unsaved = placed(FindingRecord("race", "in a text"), [Place("kernel.cu", 2, is_file=False)])
    crashed = result("k/float32/9", "failed", message="it died")
    run = sarif(run_of(*failing(unsaved).results, crashed))
    notes = run["invocations"][0]["toolExecutionNotifications"]
    assert not run["results"]
    assert [note["message"]["text"][13:] for note in notes] == ["in a text", "it died"]
    run = sarif(failing(*[unsaved] * 150, race("/\ud800\0")))
    *notes, last = run["invocations"][0]["toolExecutionNotifications"]
    assert (len(notes), last["message"]["text"]) == (100, "The JSON report has 50 more.")


def test_a_missing_shard_is_no_successful_run_and_the_others_findings_stay(sarif):
    first, second = shards_of(failing(race(), race("b.cu")), 2)
    for shards, is_whole in [((first, second), True), ((first,), False)]:
        run = sarif(*shards)
        assert run["invocations"][0]["executionSuccessful"] is is_whole
        assert len(run["results"]) == len(shards)


def test_a_shards_stated_warning_stays_whatever_its_words(tmp_path, in_process):
    vacuous = result("k/float32/0", has_compared=False)
    first, second = shards_of(run_of(vacuous, result("k/float32/1", has_compared=True)), 2)
    first = replace(first, warnings=["stated", "in other words"], stated_warnings=["stated"])
    for name, shard in {"1": first, "2": second}.items():
        write_reports(shard, json=tmp_path / name)
    assert in_process("report", "1", "2", "--json=all")[0] == 0
    assert read_report(tmp_path / "all").warnings == ["stated"]


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))


def test_users_text_stays_text_in_every_report(tmp_path):
    def written(text):
        drawn = error_map(text, np.eye(3, dtype=bool), text)
        finding = FindingRecord(text, text, "error", text, "", 0, text, text, text, (), drawn)
        finding = placed(finding, [Place(text, n, text, True, (text, text)) for n in (1, 2)])
        names = {kind: tmp_path / kind for kind in ("json", "junit", "html", "sarif")}
        write_reports(failing(finding), **names)
        assert read_report(names["json"]).results[0].findings == [finding]
        return {kind: path.read_text() for kind, path in names.items()}

    plain, hostile = written("plain"), written(HOSTILE)
    assert Tags(hostile["html"]).tags == Tags(plain["html"]).tags
    assert HOSTILE[:-3] in ElementTree.fromstring(hostile["junit"]).find(".//system-out").text
    (found,) = json.loads(hostile["sarif"])["runs"][0]["results"]
    uri = found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w%/.~-]+", uri)
    assert unquote_to_bytes(uri) == HOSTILE.encode(errors="surrogateescape")
    assert re.findall(r"(?<!\\)\]\((\w+)", found["message"]["text"]) == ["1"]
    assert "{{{{7*7}}}}" in found["message"]["text"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"line": "7"}, 'results[0].findings[0].line must be a whole number, not "7"'),
        ({"severity": "fatal"}, "severity must be one of error, warning"),
        ({"places": [{"file": "k.cu"}]}, "findings[0].places[0].line is missing"),
        ({"places": [{"file": "k.cu", "line": 0}]}, "a finding is at line 0"),
        ({"cells": []}, "1 to 96 cells a side"),
        ({"cells": ["4" * 97]}, "1 to 96 cells a side"),
        ({"cells": ["<b>"]}, "cells are each one of"),
        ({"shape": [10**400]}, "counts are from 0 to 2^63"),
    ],
)
def test_a_malformed_finding_gets_one_line_and_no_report(tmp_path, in_process, change, reason):
    finding = race(error_map=error_map("y", np.eye(2, dtype=bool)))
    write_reports(failing(finding), json=tmp_path / "r.json")
    document = json.loads((tmp_path / "r.json").read_text())
    fields = document["results"][0]["findings"][0]
    (fields if change.keys() <= fields.keys() else fields["error_map"]).update(change)
    (tmp_path / "r.json").write_text(json.dumps(document))
    status, _, errors = in_process("report", "r.json", "--sarif=s", "--html=h")
    assert (status, errors.count("\n")) == (2, 1)
    assert reason in errors
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]


@given(array_shapes(min_dims=0, max_dims=2, max_side=300) | st.just((3, 70, 5)), st.data())
def test_a_map_is_small_and_shows_one_odd_element_in_its_cell(shape, data):
    at = data.draw(st.integers(0, math.prod(shape) - 1))
    wrong = (np.arange(math.prod(shape)) == at).reshape(shape)
    for mask, plain in [(wrong, "."), (~wrong, "4")][: wrong.size]:
        drawn = error_map("y", mask)
        assert max(len(drawn.cells), *map(len, drawn.cells)) <= MAX_MAP_CELLS
        row, column = divmod(at, shape[-1] if shape else 1)
        cell = row // drawn.cell_shape[0], column // drawn.cell_shape[1]
        if drawn.is_wrapped:
            cell = divmod(at // drawn.cell_shape[1], len(drawn.cells[0]))
        odd = [(y, x) for y, row in enumerate(drawn.cells) for x, c in enumerate(row) if c != plain]
        assert odd == [cell]
