"""The three files of a run."""

import base64
import hashlib
import json
import math
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from gpuops.errors import UsageError
from gpuops.reporting.files import read_report, write_reports
from tests.conftest import ROOT
from tests.reporting.runs import result, run_of

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&]]>{{ 1 }}é😀\0\x1b\ud800\uffff"
SHOWN = "</script><img src=x onerror=alert(1)>\"'&]]>{{ 1 }}é😀\\x00\\x1b\\ud800\\uffff"
MIXED = run_of(
    result("exp/float32/a"),
    result("exp/float32/b", error=3.0),
    result("exp/float16/a", "failed", error=math.inf, message="NaN\nmore", rerun="gpuops again"),
    result("exp/float64/a", "blocked", error=None, message="no memory", cause="memory"),
    result("add/int8/a", error=0.0, limit=0.0),
    result("add/bool/a", "skipped", error=None, reason="later"),
    result("add/float32/a", "xfailed", reason="known"),
    result("add/float32/g", is_gradient=True, error=0.001),
    seed=2**64,
)


class Page(HTMLParser):
    """Each element as its tag, its attributes and the text that follows its start."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, dict(attributes), ""])

    def handle_data(self, data):
        if self.elements:
            self.elements[-1][2] += data

    def texts(self, wanted):
        return [text.strip() for tag, _, text in self.elements if tag == wanted]


@pytest.fixture
def written(tmp_path):
    def write(run):
        paths = {kind: tmp_path / "new" / kind for kind in ("json", "junit", "html")}
        write_reports(run, **paths)
        assert read_report(paths["json"]) == run
        return (
            json.loads(paths["json"].read_text("ascii"), parse_constant=pytest.fail),
            ElementTree.parse(paths["junit"]).getroot(),
            Page(paths["html"].read_text("utf-8")),
        )

    return write


def test_each_verdict_shows_in_each_format(written):
    document, xml, page = written(MIXED)
    assert (document["verdict"], document["results"][2]["error"]) == ("failed", "inf")

    counts = [xml[0].get(each) for each in ("tests", "failures", "errors", "skipped")]
    assert counts == ["8", "1", "1", "2"]
    assert xml.find(".//failure").text == "NaN\nmore\nrerun: gpuops again"
    assert [each.get("message") for each in xml.iter("skipped")] == ["later", "known"]
    assert xml.find(".//property[@name='seed']").get("value") == str(2**64)

    cells = [(each["class"], text.strip()) for _, each, text in page.elements if "title" in each]
    assert cells == [
        *[("xfailed", "xf 1"), ("step0", "0"), ("skipped", "skip 1")],  # add
        ("step1", "<1"),  # its gradient
        *[("failed", "✕ 1"), ("step3", "75"), ("blocked", "! 1")],  # exp
    ]
    assert "gpuops again" in page.texts("code")
    rows = json.loads(page.texts("script")[0], parse_constant=pytest.fail)["rows"]
    assert [each[0] for each in rows[:2]] == ["exp/float16/a", "exp/float64/a"]
    assert len(rows) == 8


@pytest.mark.parametrize(
    "run",
    [
        run_of(result("exp/float32/a"), is_complete=False, stopped_by="interrupted"),
        run_of(result("exp/float32/a"), expected=2),
        run_of(result("exp/float32/a", "skipped")),
        run_of(),
    ],
    ids=["interrupted", "short", "skipped", "empty"],
)
def test_a_run_in_doubt_is_green_in_none(written, run):
    document, xml, page = written(run)
    assert (document["verdict"], document["doubt"]) == ("blocked", run.doubt)
    assert (xml.get("errors"), xml.find(".//error").get("message")) == ("1", run.doubt)
    assert page.texts("title") == ["Incomplete · gpuops"]
    assert any(run.doubt in each.lower() for each in page.texts("p"))


def test_users_text_stays_text(written):
    bad = result("a/b", "failed", **dict.fromkeys(("message", "rerun", "reason", "unit"), HOSTILE))
    texts = {"devices": {HOSTILE: HOSTILE}, "warnings": [HOSTILE], "started": HOSTILE}
    run = run_of(bad, result("a/b", unit=HOSTILE), tier=HOSTILE, **texts)
    bad.id = bad.operator = bad.dtype = HOSTILE
    _, xml, page = written(run)
    assert xml.find(".//testcase").get("name") == xml.find(".//failure").get("message") == SHOWN
    assert page.texts("img") == []
    assert page.texts("pre") == [SHOWN]
    data, _ = page.texts("script")
    assert json.loads(data)["rows"][0][0] == SHOWN


def test_the_page_needs_nothing_else_and_may_run_only_its_own_script(written):
    *_, page = written(MIXED)
    links = [v for _, each, _ in page.elements for k, v in each.items() if k in ("src", "href")]
    assert links == ["data:,"]
    assert not re.search(r"url\(|@import", page.texts("style")[0])
    (policy,) = (each["content"] for _, each, _ in page.elements if "http-equiv" in each)
    digest = base64.b64encode(hashlib.sha256(page.texts("script")[1].encode()).digest()).decode()
    assert policy.startswith("default-src 'none'")
    assert policy.endswith(f"script-src 'sha256-{digest}'")


def test_many_failures_of_one_kind_neither_hide_another_nor_swell_the_document(written):
    many = [result(f"exp/float32/{i}", "failed") for i in range(500)]
    *_, page = written(run_of(*many, result("log/float32/a", "failed")))
    assert page.texts("code")[:2] == ["exp/float32/0", "log/float32/a"]
    assert len(page.elements) < 200


def test_one_file_that_cannot_be_written_does_not_lose_the_others(tmp_path):
    with pytest.raises(UsageError, match="not a regular file"):
        write_reports(MIXED, json=tmp_path, junit=tmp_path / "junit.xml")
    assert (tmp_path / "junit.xml").exists()


def test_version_1_still_opens():
    run = read_report(ROOT / "tests/reporting/samples/report-1.json")
    assert (run.verdict, run.doubt, run.seed, run.devices.keys()) == ("failed", "", 7, {"cpu"})
    right, wrong, skipped = run.results
    assert (right.verdict, right.error, right.limit, right.unit) == ("passed", 1, 2, "ULP")
    assert (wrong.verdict, wrong.cause, wrong.error) == ("failed", "mismatch", math.inf)
    assert "--case" in wrong.rerun
    assert (skipped.verdict, skipped.reason) == ("skipped", "an example")
