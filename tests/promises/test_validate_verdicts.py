"""One run of `gpuops validate` over operators that each break a rule, and what it reports."""

import re
from collections import Counter
from datetime import datetime, timedelta
from xml.etree import ElementTree

import numpy as np
import pytest

import gpuops
from tests.conftest import ROOT
from tests.promises.running import HERE, PYTEST, run, validate

OPERATORS = HERE / "faulty_operators.py"

# By name, less bad_: how the id of a case that must fail ends, the cause, and its words.
FAULTS = {
    "writes_past_the_end": ("contiguous/typical", "fault", "out-of-bounds write"),
    "reads_before_the_start": ("contiguous/typical", "fault", "out-of-bounds read"),
    "clears_its_input": ("contiguous/typical", "mismatch", "the input x was changed"),
    "uses_its_input_as_scratch": ("contiguous/uniform_1_1.9", "mismatch", "x was changed"),
    "reads_its_changed_input": ("contiguous/uniform_1_1.9", "mismatch", "x was changed"),
    "skips_nans": ("/special", "mismatch", "never written"),
    "skips_zeros": ("/special", "mismatch", "never written"),
    "assumes_alignment": ("x=offset/typical", "fault", "misaligned"),
    "ignores_strides": ("out=padded/typical", "mismatch", "the guard band of out is damaged"),
    "in_place": ("out=x/typical", "mismatch", "175 of 175"),
    "at_nan": ("/special", "mismatch", "NaN matches only NaN"),
    "at_infinity": ("/special", "mismatch", "an infinity matches only itself"),
    "at_subnormals": ("/special", "mismatch", "77.0"),
    "at_one_magnitude": ("log_uniform", "mismatch", "77.0"),
    "at_minus_zero": ("/special", "mismatch", "the sign of zero differs"),
    "at_the_lowest": ("/special", "mismatch", "-2147483648"),
    "beside_a_kink": ("/special", "mismatch", "4.5000005"),
    "in_its_second_domain": ("uniform_101_102", "mismatch", "175 of 175"),
    "in_its_last_dtype": ("int16/5x35/contiguous/uniform_1_1.9", "mismatch", "175 of 175"),
    "for_an_example": ("step=3", "mismatch", "175 of 175"),
    "second_output": ("contiguous/uniform_1_1.9", "mismatch", "The worst is out1"),
    "when_swapped": ("contiguous/x_uniform_20_30_y_uniform_1_9", "mismatch", "x and y swapped"),
    "for_one_pair_of_specials": ("/special", "mismatch", "-inf"),
    "not_commutative": ("contiguous/uniform_1_1.9", "mismatch", "declared commutative"),
    "drifts": ("/repeat", "mismatch", "declared deterministic"),
    "runs_once": ("/repeat", "mismatch", "on a second run"),
    "on_its_next_shape": ("/repeat", "mismatch", "when reused on the shapes"),
    "ulp": ("contiguous/uniform_1_1.9", "mismatch", "3 ULP"),
    "rtol": ("contiguous/uniform_1_1.9", "mismatch", "175 of 175"),
    "atol": ("contiguous/uniform_1_1.9", "mismatch", "175 of 175"),
    "bound": ("contiguous/uniform_1_1.9", "mismatch", "175 of 175"),
    "exempt": ("contiguous/uniform_1_1.9", "mismatch", "77.0"),
    "mismatches": ("contiguous/uniform_1_1.9", "mismatch", "10 of 175"),
    "unwritten_exempt": ("contiguous/uniform_1_1.9", "mismatch", "never written"),
    "unwritten_mismatches": ("contiguous/uniform_1_1.9", "mismatch", "never written"),
    "nan_payload": ("/special", "mismatch", "the NaN's bits differ"),
    "integer_within_ulps": ("contiguous/uniform_1_1.9", "mismatch", "175 of 175"),
    "tiny_results": ("contiguous/uniform_1e-30_2e-30", "mismatch", "175 of 175"),
    "in_its_own_precision": ("contiguous/uniform_1_1.9", "mismatch", "elements are wrong"),
    "gradient": ("/grad:y", "mismatch", "gradient for y"),
    "gradient_without_dout": ("/grad:y", "mismatch", "gradient for y"),
    "gradient_unwritten": ("/grad:y", "mismatch", "never written"),
    "gradient_in_its_second_domain": ("uniform_-2_-1/grad:y", "mismatch", "gradient for y"),
    "launcher": ("contiguous/uniform_1_1.9", "exception", "KeyError: 'not today'"),
    "reference": ("contiguous/uniform_1_1.9", "exception", "KeyError: 'not today'"),
    "source": ("contiguous/uniform_1_1.9", "compile", '"nonsense" is undefined'),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("verdicts")


@pytest.fixture(scope="module")
def outcome(folder):
    # A zone other than UTC shows a start that is given in local time.
    return validate(folder, "bad_*", "good_*", f"--load={OPERATORS}", "--junit=run.xml", TZ="X-9")


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_fails_its_case(name, outcome):
    ending, cause, words = FAULTS[name]
    results = outcome.results(f"bad_{name}")
    result = next(each for case, each in results.items() if case.endswith(ending))
    assert (result["verdict"], result["cause"]) == ("failed", cause)
    assert words in result["message"]
    assert result["id"] in result["rerun"]


def test_the_faulty_operators_fail_and_their_twins_pass(outcome):
    results = outcome.report["results"]
    assert {each["operator"] for each in results if each["verdict"] != "passed"} == {
        f"bad_{name}" for name in FAULTS
    }
    assert not outcome.failures("good_kernel")
    assert (outcome.status, outcome.report["verdict"]) == (1, "failed")


def test_a_wrong_gradient_fails_no_other_case(outcome):
    results = outcome.results("bad_gradient")
    gradients = {case.rpartition("/")[2]: e for case, e in results.items() if e["is_gradient"]}
    assert sorted(gradients) == ["grad:x", "grad:y"]
    assert [*outcome.failures("bad_gradient").values()] == [gradients["grad:y"]]


def test_an_operator_of_your_own_gets_every_case_in_every_dtype(outcome):
    cases = [each.partition("/") for each in outcome.results("bad_in_its_last_dtype")]
    int16, int32 = ({e[2] for e in cases if e[0] == dtype} for dtype in ("int16", "int32"))
    assert int16 == int32 != set()


def test_the_suite_under_pytest_gives_the_same_results(outcome, tmp_path):
    flags = ["--gpuops-operator=bad_*", "--gpuops-operator=good_*", f"--gpuops-load={OPERATORS}"]
    flags += ["--gpuops-json=run.json", "--tb=no", "-q"]
    other = run(tmp_path, *PYTEST, "--pyargs", "gpuops.suite", *flags)
    ours, theirs = (
        {e["id"]: (e["verdict"], e["cause"], e["error"]) for e in each.report["results"]}
        for each in (outcome, other)
    )
    assert (other.status, theirs) == (1, ours)


def test_the_summary_explains_ten_failures_names_forty_and_counts_the_rest(outcome):
    counts = Counter(each["verdict"] for each in outcome.report["results"])
    kinds = {e["id"]: (e["operator"], e["dtype"], e["cause"]) for e in outcome.report["results"]}
    explained = [kinds[e] for e in re.findall(r"^FAILED (\S+)", outcome.stdout, re.MULTILINE)]
    assert len(explained) == len(set(explained)) == 10
    assert outcome.stdout.count("\nalso failed (") == 40
    assert f"and {counts['failed'] - 50:,} more cases" in outcome.stdout
    assert f"{counts['passed']} passed, {counts['failed']} failed" in outcome.stdout


def documented_keys(heading):
    page = (ROOT / "docs" / "reports.md").read_text()
    table = page.partition(f"| {heading} | Value |\n")[2].partition("\n\n")[0]
    return {key for row in table.splitlines() for key in re.findall(r"`(\w+)`", row.split("|")[1])}


def test_the_report_has_just_the_documented_keys(outcome):
    assert set(outcome.report) == documented_keys("Key")
    keys = {key for result in outcome.report["results"] for key in result}
    assert keys == documented_keys("Key of a result")


def test_the_report_describes_the_run(outcome, folder):
    report = outcome.report
    assert (report["format"], report["seed"], report["tier"]) == ("gpuops-report", 0, "quick")
    assert (report["is_complete"], report["shard"], report["repeat"]) == (True, None, 1)
    assert report["expected"] == report["total"] == len(report["results"])
    assert {each["device"] for each in report["results"]} == set(report["devices"]) == {"cpu"}
    assert report["versions"]["gpuops"] == gpuops.__version__
    assert report["versions"]["numpy"] == np.__version__
    assert {"python", "nvrtc"} < set(report["versions"])
    assert datetime.fromisoformat(report["started"]).utcoffset() == timedelta(0)
    lines = (folder / "run.json").read_text("ascii").splitlines()
    assert sum('"is_gradient"' in line for line in lines) == len(report["results"])


@pytest.mark.parametrize(
    ("operator", "error", "limit", "unit"),
    [
        ("good_ulp", 3, 3, "ULP"),
        ("bad_ulp", 3, 2, "ULP"),
        ("good_atol", pytest.approx(0.01, rel=1e-3), pytest.approx(0.011), ""),
        ("bad_at_nan", "inf", 0, "ULP"),
        ("bad_launcher", None, None, ""),
    ],
)
def test_a_result_gives_its_error_and_its_limit(operator, error, limit, unit, outcome):
    result, *_ = (outcome.failures(operator) or outcome.results(operator)).values()
    assert (result["error"], result["limit"], result["unit"]) == (error, limit, unit)


def test_junit_fails_the_same_cases(outcome, folder):
    cases = ElementTree.parse(folder / "run.xml").iter("testcase")
    failed = {(e.get("classname"), e.get("name")) for e in cases if e.find("failure") is not None}
    assert failed == {
        (f"gpuops.{each['operator']}.{each['dtype']}", each["id"])
        for each in outcome.report["results"]
        if each["verdict"] == "failed"
    }
