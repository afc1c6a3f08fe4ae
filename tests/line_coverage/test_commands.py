"""`--coverage` on each command, and what `check` says that it left out."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.emulator.codegen import jit
from tests.conftest import ROOT
from tests.helpers import on_device
from tests.line_coverage import built_ins
from tests.line_coverage.tracefile import read_lcov
from tests.promises.running import GPUOPS, PYTEST, run

ABSOLUTE = Path(__file__).with_name("absolute.cu")
CHECK = ["check", "absolute.cu", "--kernel=absolute", "--reference=numpy:abs"]
CHECK += ["--signature=x[N] -> y[N]", "--where=N <= 16"]
TABLE = """[tool.gpuops]
coverage = "reports/lcov.info"
[[tool.gpuops.kernel]]
file = "absolute.cu"
kernel = "absolute"
reference = "numpy:abs"
signature = "x[N] -> y[N]"
where = "N <= 16"
"""
LAUNCHING = """import os, subprocess, sys
import numpy as np, gpuops

def launch(n, kernel=gpuops.Kernel.from_file("absolute.cu", "absolute")):
    kernel((1,), (32,), (gpuops.zeros((n,), "float32"), gpuops.zeros((n,), "float32"), np.int32(n)))
"""


@pytest.fixture
def folder(tmp_path):
    shutil.copy(ABSOLUTE, tmp_path)
    return tmp_path


def test_check_names_what_it_left_out_as_the_docs_show(folder):
    outcome = run(folder, *GPUOPS, *CHECK, "--coverage=lcov.info", "--warnings-as-errors")
    shown = (ROOT / "docs/coverage.md").read_text().split("```text\n")[1].partition("```")[0]
    assert outcome.status == 0
    assert shown in outcome.stdout
    assert "0 failures and 0 warnings" in outcome.stdout
    assert outcome.stdout.endswith("coverage in lcov.info: 6 of 10 lines and 3 of 4 branches\n")
    record = read_lcov(folder / "lcov.info")["absolute.cu"]
    assert (record.count("atomicAdd"), record.count("*y = 0")) == (0, 0)
    assert record.functions["absolute"] > record.functions["other"] == 0


def test_a_job_sums_its_workers_and_names_the_lines(folder):
    (folder / "pyproject.toml").write_text(TABLE)
    outcome = run(folder, *GPUOPS, "check", "--json=run.json")
    assert outcome.status == 0
    assert "absolute.cu:5: atomicAdd(y, 1);" in outcome.stdout
    assert "1 line unreached" in outcome.stdout
    assert outcome.report["results"][0]["unreached"] == [f"{folder}/absolute.cu:5"]
    assert read_lcov(folder / "reports/lcov.info")["absolute.cu"].count("fabsf")


def test_a_report_has_the_lines_and_its_kernel_is_translated_once(monkeypatch):
    translated, load = [], jit.NativeKernel.__init__

    def spy(self, program, name, passes, counts_lines=False):
        translated.append(counts_lines)
        load(self, program, name, passes, counts_lines)

    def launch(x, y):
        kernel((1,), (32,), (x, y, np.int32(x.size)))

    monkeypatch.setattr(jit.NativeKernel, "__init__", spy)
    monkeypatch.delenv("GPUOPS_COVERAGE_SPOOL", raising=False)
    kernel = gpuops.Kernel(ABSOLUTE.read_text(), "absolute")  # found again beside this module
    signature = "x: f32[N] -> y: f32[N]"
    report = gpuops.check(launch, np.abs, signature=signature, where="N <= 16", device="cpu")
    assert report.ok
    assert report.line_coverage.unreached == ((str(ABSOLUTE), 5, "atomicAdd(y, 1);"),)
    assert [line.line for line in report.line_coverage.one_way] == [4]
    assert str(report).endswith("; no case reached absolute.cu:5")
    assert translated == [True]
    launch(*(on_device(np.zeros(4, np.float32), "cpu") for _ in "xy"))
    assert translated == [True, False]


def test_run_keeps_the_counts_of_children_forks_crashes_and_strings(folder):
    program = """
STRING = '''
extern "C" __global__ void text(const float* x, float* y, int n) {
    if (n == 40) y[0] = x[0];
}'''
launch(1)
if len(sys.argv) == 1:
    subprocess.run([sys.executable, __file__, "child"], check=True)
    if not os.fork():
        launch(4)
        os._exit(0)
    os.wait()
    launch(8)
    launch(1, gpuops.Kernel(STRING, "text"))
    launch(1, gpuops.Kernel(STRING.replace(";", "; " * 60), "text", filename="made.cu"))
    os.kill(os.getpid(), 9)
"""
    (folder / "program.py").write_text(LAUNCHING + program)
    outcome = run(folder, *GPUOPS, "run", "--coverage", "lcov.info", "program.py")
    assert outcome.status == 128 + 9
    files = read_lcov(folder / "lcov.info")
    assert files["absolute.cu"].count("fabsf") == 1 + 1 + 4 + 8
    assert (
        files["program.py"].branches("n == 40") == files["made.cu"].branches("n == 40") == [0, 32]
    )
    assert files["made.cu"].path.is_relative_to(folder / "lcov.info.sources")


def test_pytest_sums_its_workers_and_leaves_out_a_deleted_file(folder):
    tests = """
def test_three(): launch(3)
def test_five(): launch(5)
def test_temporary():
    os.link("absolute.cu", "gone.cu")
    launch(1, gpuops.Kernel.from_file("gone.cu", "absolute"))
    os.remove("gone.cu")
"""
    (folder / "test_it.py").write_text(LAUNCHING + tests)
    outcome = run(folder, *PYTEST, "-n2", "--gpuops-coverage=lcov.info")
    assert outcome.status == 0
    assert "left out since deleted: gone.cu" in outcome.stdout
    (record,) = read_lcov(folder / "lcov.info").values()
    assert record.count("fabsf") == 8


@pytest.fixture(scope="module")
def of_built_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validate")
    cases = "sqrt", "--dtype=float32", "--dtype=float64"
    assert run(folder, *GPUOPS, "validate", *cases, "--coverage=lcov.info").status == 0
    return folder / "lcov.info"


def test_validate_lists_a_templates_instances_under_its_own_lines(of_built_ins):
    files = read_lcov(of_built_ins)
    assert all(record.path.is_relative_to(built_ins.PACKAGE) for record in files.values())
    assert files["elementwise.cu"].count("return $expression")
    names = {name.split("_")[1] for name in files["elementwise.cu"].functions}
    assert names >= {"float32", "float64"}


def test_the_gate_of_the_built_ins_wants_each_gap_stated_and_real(of_built_ins, tmp_path):
    file, text = "engines/cuda/elementwise.cu", "return $expression;"
    line = read_lcov(of_built_ins)["elementwise.cu"].source.index(text)
    (path := tmp_path / "lcov.info").write_text(
        f"SF:{built_ins.PACKAGE / file}\nDA:{line},0\nDA:1,5\nend_of_record\n"
    )
    assert built_ins.problems(path, {}, {file, "absent.cu"}) == [
        "no case reaches absent.cu",
        f"no case reaches {file}:{line}: {text}",
    ]
    gaps = {file: {text: "a reason", "$preamble": "another"}}
    assert built_ins.problems(path, gaps, {file}) == [f"no longer a gap: {file}: $preamble"]


def test_each_stated_gap_is_a_line_of_its_file():
    for file, gaps in built_ins.GAPS.items():
        lines = {line.strip() for line in (built_ins.PACKAGE / file).read_text().split("\n")}
        assert gaps.keys() <= {*lines, built_ins.WHOLE_FILE}
        assert all(gaps.values())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["validate", "sqrt", "--device=cuda", "--coverage=lcov.info"], "a GPU counts no lines"),
        (["validate", "no_such", "--coverage=lcov.info"], "no operator matches"),
        (["validate", "sqrt", "--coverage=lcov.info/inside"], "cannot write"),
        ([*CHECK, "--coverage=."], "not a regular file"),
        ([*CHECK, "--coverage=new", "--json=new"], "twice"),
        (["run", "--coverage=lcov.info/inside", "absolute.cu"], "cannot write"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_the_older_file(folder, arguments, words):
    (folder / "lcov.info").write_text("older")
    outcome = run(folder, *GPUOPS, *arguments)
    (line,) = outcome.stderr.splitlines()
    assert (outcome.status, words in line) == (2, True)
    assert (folder / "lcov.info").read_text() == "older"
