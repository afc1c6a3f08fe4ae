import signal
import subprocess
import time
from pathlib import Path

import pytest

from gpuops import cli
from tests.jobs.running import (
    OPERATORS,
    PYTEST,
    VALIDATE,
    plain_case,
    read_report,
    run,
    run_pytest,
    validate,
)


def test_a_broken_gpu_fails_the_run_even_on_auto(gpus, monkeypatch):
    monkeypatch.setenv("STAND_IN_STATUS", "999")
    outcome = validate("my_good")
    assert (outcome.status, outcome.stdout) == (3, "")
    (line,) = outcome.stderr.splitlines()
    assert "the NVIDIA driver does not start (CUDA error 999)" in line
    assert "CUDA error 999" in outcome.report["stopped_by"]


def test_skips_and_expected_failures_show_with_their_reasons(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    outcome = validate(
        *("my_*", "-n0", "--skip", "my_good/int8/*: trop étroit"),
        *("--xfail", "my_bad/*/5/*: off by one", "--xfail", "my_bad/int64/*: long gone"),
        *("--skip", "exp/none/*: of another run", "--skip", "coverage: it is in my way"),
    )
    assert outcome.status == 0
    assert set(outcome.others("reason").values()) == {"trop étroit", "off by one"}
    assert (
        " tests skipped: trop \\xe9troit\n1 test failed as expected: off by one" in outcome.stdout
    )
    assert outcome.report["warnings"] == [
        "the skip entry 'coverage' matches no case",
        "the xfail entry 'my_bad/int64/*' matches no case",
        *(
            f"no kernel was launched for {each}: only what the host computed was compared"
            for each in ("my_bad in int32", "my_good in float32, int32")
        ),
    ]
    assert all(f"warning: {each}" in outcome.stdout for each in outcome.report["warnings"])


def test_an_expected_failure_that_passes_fails_and_one_that_cannot_run_is_no_better():
    cases = [plain_case("my_good", 6), plain_case("troubled", 7)]
    outcome = validate(*(f"--case={each}" for each in cases), "--xfail", "*: known", "-n0")
    assert outcome.status == 1
    assert list(outcome.others().values()) == ["unexpected pass", "memory"]
    assert outcome.others("rerun")[cases[0]].endswith("--xfail '*: known'")


def test_a_run_in_which_every_case_is_skipped_is_not_green():
    Path("test_own.py").write_text("import pytest\ndef test_it(): pytest.skip('no GPU')")
    for outcome, status in [
        (validate("my_bad", "--skip", "*: later", "-n0"), 3),
        (run_pytest(), 1),
    ]:
        assert (outcome.status, outcome.report["verdict"]) == (status, "blocked")
        assert "not green: every case was skipped" in outcome.stdout


MARKED = """
import pytest

def test_right(gpuops_device): pass

def test_skipped(gpuops_device): pytest.skip("no tensor cores")

@pytest.mark.skip
def test_skipped_for_no_reason(gpuops_device): pass

@pytest.mark.xfail(reason="known")
def test_expected(gpuops_device): assert False

@pytest.mark.xfail
def test_expected_for_no_reason(gpuops_device): assert False

@pytest.mark.xfail(reason="mended")
def test_passes(gpuops_device): pass

@pytest.mark.skip
@pytest.mark.parametrize("text", ["a::gpuops[b]"])
def test_that_has_nothing_to_do_with_gpuops(text): pass
"""


def test_a_job_holds_pytests_marks_to_the_same_rules():
    Path("test_own.py").write_text(MARKED)
    Path("test_all.py").write_text("import pytest\npytest.importorskip('none', reason='no CuPy')")
    outcome = run_pytest()
    assert outcome.status == 1
    assert [each["verdict"] for each in outcome.report["results"]] == [
        *("passed", "skipped", "failed", "xfailed", "failed", "failed", "skipped")
    ]
    assert "gpuops: 1 test skipped: no tensor cores" in outcome.stdout
    assert outcome.report["warnings"] == ["all of test_all.py is skipped: no CuPy"]
    assert "2 failed, 1 passed, 3 skipped, 1 xfailed, 1 error" in outcome.stdout


@pytest.mark.parametrize(
    ("conftest", "doubt"),
    [
        ("def pytest_runtest_protocol(item):\n    return 'b' in item.name or None", "1 of 2"),
        ("import pytest\ndef pytest_runtest_teardown():\n    pytest.exit('enough', 0)", "enough"),
        ("def pytest_runtest_logfinish():\n    raise KeyError('oops')", "KeyError: 'oops'"),
    ],
    ids=["dropped", "exit", "internal error"],
)
def test_a_run_that_reports_fewer_tests_than_it_collected_is_not_green(conftest, doubt):
    Path("conftest.py").write_text(conftest)
    Path("test_own.py").write_text("def test_a(): pass\ndef test_b(): pass")
    outcome = run_pytest()
    assert outcome.status != 0
    assert not outcome.report["is_complete"]
    assert doubt in outcome.report["doubt"]


@pytest.mark.parametrize(
    ("number", "workers", "status"),
    [(signal.SIGTERM, 1, 143), (signal.SIGKILL, 0, -9)],
    ids=["SIGTERM", "SIGKILL"],
)
def test_a_signal_leaves_an_incomplete_report_in_place_of_an_old_one(number, workers, status):
    Path("run.json").write_text('{"verdict": "passed", "is_complete": true}')
    command = [*VALIDATE, "waiting", "--load", OPERATORS, "--json=run.json", f"-n{workers}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            while not Path("waiting").exists():
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(number)
            assert process.communicate(timeout=120)[1] == b""  # which waits for the worker too
        finally:
            process.kill()
    report = read_report()
    assert (process.returncode, report["verdict"], report["is_complete"]) == (
        status,
        "blocked",
        False,
    )
    assert len(report["results"]) < report["expected"]
    assert report["stopped_by"] == {143: "SIGTERM", -9: ""}[status]


@pytest.mark.parametrize(
    ("arguments", "setting", "words"),
    [
        (["validate", "--repeat=0"], "", "repeat must be"),
        (["validate", "--sed=1"], "", "there is no option '--sed'; did you mean '--seed'"),
        (["validate"], "sed = 1", "there is no setting 'sed'"),
        (["report", "none.json", "--json=run.json"], "", "cannot read none.json"),
    ],
)
def test_a_refused_command_leaves_no_old_report_and_makes_no_new_one(
    arguments, setting, words, monkeypatch, capsys
):
    Path("pyproject.toml").write_text(f"[tool.gpuops]\njson = 'run.json'\n{setting}")
    Path("run.json").write_text('{"verdict": "passed"}')
    monkeypatch.setattr("sys.argv", ["gpuops", *arguments, "--html=new.html"])
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert (read_report()["verdict"], Path("new.html").exists()) == ("blocked", False)
    assert words in read_report()["doubt"]
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--gpuops-repeat=0", "--gpuops-html=."])
def test_nor_does_a_refused_pytest_run(flag):
    Path("run.json").write_text('{"verdict": "passed"}')
    assert pytest.main([*PYTEST[3:], "--gpuops-json=run.json", flag]) == 4
    assert read_report()["verdict"] == "blocked"


WRONG = """
import numpy as np

def test_matches(make_tensor, assert_matches):
    assert_matches(make_tensor((1,), "int8", fill=1), [2])

def test_checks(check_kernel):
    check_kernel(lambda x, out: out.set(x.get()), np.negative, ["int8"], shapes=[[(3,)]])
"""


def test_the_fixtures_fail_a_wrong_kernel_under_python_o():
    Path("test_own.py").write_text(WRONG)
    outcome = run(PYTEST[0], "-O", *PYTEST[1:], "--assert=plain", "--tb=line")
    assert outcome.status == 1
    assert "2 failed" in outcome.stdout
    assert outcome.stdout.count("gpuops.errors.ValidationError") >= 2
