"""`gpuops validate` and the suite sanitize every case, and say what they left unchecked."""

import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.jobs.running import PYTEST
from tests.promises.never_green.operators import KERNELS

LOADED = Path(__file__).with_name("loaded.py")
REPORTS = ["--json", "run.json", "--junit", "run.xml", "--html", "run.html"]
FAULTS = {
    "my_racy": "race",
    "my_unwritten": "read of uninitialised memory",
    "my_racy_gradient.grad": "race",
    "my_threaded": "race",
    "my_swallowed": "out-of-bounds write",
}


def faults(report):
    """Of each operator all of whose cases fail alike."""
    found = defaultdict(set)
    for each in report["results"]:
        name = each["operator"] + ".grad" * each["is_gradient"]
        found[name].add(each["message"].partition(" in kernel")[0] if each["cause"] else "")
    return {name: " or ".join(kinds) for name, kinds in found.items() if kinds != {""}}


@pytest.mark.parametrize("workers", ["0", "1"])
def test_validate_finds_what_only_the_sanitizer_can(command, workers):
    result = command("validate", "my_*", "--load", LOADED, "-n", workers, "--json", "run.json")
    assert (result.returncode, faults(result.report)) == (1, FAULTS)
    assert (result.report["is_sanitized"], result.report["warnings"]) == (True, [])
    assert " cases, sanitized\n" in result.stdout


def test_so_does_the_suite_under_pytest(command):
    flags = [f"--gpuops-load={LOADED}", "--gpuops-operator=my_*", "--gpuops-json=run.json"]
    result = command(*PYTEST[3:], "--pyargs", "gpuops.suite", *flags, "-q", module="pytest")
    assert (result.returncode, faults(result.report)) == (1, FAULTS)


def test_without_the_sanitizer_they_pass_and_every_report_says_so(command, monkeypatch):
    monkeypatch.setenv("GPUOPS_SANITIZER", "0")
    result = command("validate", "my_racy*", "my_unwritten", "--load", LOADED, "-n0", *REPORTS)
    assert (result.returncode, result.report["is_sanitized"]) == (0, False)
    assert "not sanitized" in result.stdout
    for text in (result.stdout, *(Path(each).read_text() for each in REPORTS[1::2])):
        assert "GPUOPS_SANITIZER=0 turned the sanitizer off" in text
    assert "passed, GPUOPS_SANITIZER=0 turned" in command("doctor").stdout


def test_a_pass_that_shows_nothing_gets_a_warning_in_one_run_and_in_merged_shards(command):
    validate = ["validate", "vain_*", "my_right", "--load", LOADED, "-n0"]
    whole = command(*validate, "--json", "run.json")
    assert whole.returncode == 0
    assert [each.partition(":")[0] for each in whole.report["warnings"]] == [
        "the tolerance of vain_loose in float32 is so loose that an output of zeros would pass",
        "nothing was compared for vain_exempt in float32",
        "nothing was compared for vain_nan in float32",
        "no kernel was launched for vain_hosted in float32",
    ]
    assert all(f"warning: {each}" in whole.stdout for each in whole.report["warnings"])
    for shard in "12":
        command(*validate, "--shard", f"{shard}/2", "--json", f"{shard}.json")
    merged = command("report", "1.json", "2.json", "--json", "run.json")
    assert (merged.returncode, merged.report["warnings"]) == (0, whole.report["warnings"])


def test_so_does_a_run_of_only_empty_cases(command):
    result = command("validate", "--case", "negative/*/0/*", "--json", "run.json")
    assert result.returncode == 0
    assert result.report["warnings"][0].startswith("nothing was compared for negative in ")


def test_printf_fills_one_screen_unless_cases_are_picked(command):
    whole = command("validate", "chatty", "--load", LOADED, "-n0")
    assert (whole.returncode, whole.stdout.count("x[")) == (0, 30)
    assert whole.stdout.count("leaves out the rest of what printf writes") == 1
    picked = command("validate", "--case=chatty/*/contiguous/typical", "--load", LOADED, "-n0")
    assert picked.stdout.count("x[") == 200


def test_it_runs_sanitized_in_a_small_container(command):
    small = {"RLIMIT_AS": 6_000_000 << 10}
    result = command("validate", "my_*", "--load", LOADED, "--json", "run.json", **small)
    assert (result.returncode, faults(result.report)) == (1, FAULTS)
    assert "/special passed, sanitized\n" in command("doctor", **small).stdout


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        (None, None),
        ("mine.py", "mine.py"),
        ("helper.py", "helper.py"),
        ("far/away/kernels.cu", "kernel right"),
        ("far/away/header.cuh", "kernel right"),
        ("lazy/read_at_launch.cu", "read_at_launch.cu"),
        ("gpuops/catalog/arithmetic.cuh", "gpuops"),
    ],
)
def test_shards_of_different_sources_do_not_merge_green(command, monkeypatch, file, changed):
    """Each shard has a checkout of its own, at another path."""
    for shard in "12":
        folder = Path(f"checkout{shard}").absolute()
        files = {
            "helper.py": "from tests.promises.never_green.operators import declare\n",
            "mine.py": "import gpuops, helper\n"
            "kernel = gpuops.Kernel.from_file('far/away/kernels.cu', 'right')\n"
            "gpuops.register(helper.declare('mine', lambda x, out: out.set(-x.get())))\n",
            "far/away/kernels.cu": '#include "header.cuh"\n' + KERNELS.read_text(),
            "far/away/header.cuh": "",
            "lazy/read_at_launch.cu": "",
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        if changed == "gpuops":
            shutil.copytree(ROOT / "gpuops", folder / "gpuops")
        if file and shard == "2":
            (folder / file).write_text((folder / file).read_text() + "\n")
        with monkeypatch.context() as inside:
            inside.chdir(folder)
            flags = ["--shard", f"{shard}/2", "--json", f"../{shard}.json", "-n0"]
            assert command("validate", "mine", "--load", "mine.py", *flags).returncode == 0
    merged = command("report", "1.json", "2.json")
    assert merged.returncode == (3 if file else 0)
    assert (f"sources differ from those of 1.json, in {changed})" in merged.stdout) == bool(file)


def test_a_full_disk_leaves_no_old_green_report(command):
    case = "--case=negative/float32/256x16/contiguous/typical"
    assert command("validate", case, "--json", "kept.json").returncode == 0
    for words in (["validate", case], ["report", "kept.json"]):
        assert command("report", "kept.json", *REPORTS).report["verdict"] == "passed"
        result = command(*words, *REPORTS, RLIMIT_FSIZE=0)
        assert result.returncode == 2
        assert "cannot write run.json" in result.stderr
        assert [Path(each).read_text() for each in REPORTS[1::2]] == ["", "", ""]


@pytest.mark.parametrize("words", [["accuracy"], ["bench"], ["validate", "-n0"]])
@pytest.mark.parametrize("role", ["launch", "reference"])
def test_sys_exit_is_never_status_0(command, words, role):
    Path("mine.py").write_text(
        "import sys, gpuops\nfrom tests.promises.never_green.operators import declare, launcher\n"
        f"given = {{'launch': launcher('right'), '{role}': lambda *_: sys.exit(0)}}\n"
        "gpuops.register(declare('mine', shapes='flat', **given))"
    )
    result = command(*words, "mine", "--load", "mine.py")
    assert result.returncode == 1
    assert "SystemExit: 0" in result.stdout
