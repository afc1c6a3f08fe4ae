"""`gpuops crosscheck`, with a stand-in where the GPU would be. Only the records are from one."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest

from gpuops import Tolerance
from gpuops.compiler.toolchain import toolchain
from gpuops.jobs.selection import select_cases
from gpuops.validation.cases import cases_for
from gpuops.validation.crosscheck.outcomes import compare_with_entry, compare_with_gpu
from gpuops.validation.crosscheck.record import FORMAT, Record
from gpuops.validation.crosscheck.runs import CpuRun
from gpuops.validation.tiers import TIERS
from tests import cuda_stand_in
from tests.conftest import ROOT
from tests.reporting import stand_in
from tests.reporting.stand_in import StandIn, declare

LOAD = "--load", stand_in.__file__
LOOSE = Tolerance(ulp=64)
EXP = "out[i] = __expf(x[i]);", lambda x, y: np.exp(x), LOOSE
SUM = "out[i] = __fadd_rn(x[i], y[i]);", np.add, LOOSE
FUSABLE = "out[i] = x[i] * x[i] - y[i];", lambda x, y: x * x - y, LOOSE
ATOMIC = "out[i] = 0; atomicAdd(out + i, __fadd_rn(x[i], y[i]));", np.add, LOOSE
# Only the elements with x above 2.5 come from the approximate instruction.
BRANCHES = (
    "out[i] = x[i] > 2.5f ? __expf(x[i]) : __fadd_rn(x[i], y[i]);",
    lambda x, y: np.where(x > 2.5, np.exp(x), x + y),
    LOOSE,
)
RATIO = (
    """float e[2];
    _Pragma("unroll 1") for (int j = 0; j < 2; ++j) e[j] = __expf((j ? x : y)[i]);
    out[i] = e[1] / e[0];""",
    lambda x, y: np.exp(x - y),
    LOOSE,
)


def first_case(*declaration, **more):
    return cases_for(declare("mine", *declaration, **more), TIERS["quick"])[0]


def outcome_of(case, *alterations):
    (outcome,) = compare_with_gpu([case], StandIn(*alterations), seed=0)
    return outcome


def built_in(name, data):
    cases = select_cases([name], "quick", [])
    return next(each for each in cases if each.dtype == "float32" and each.data.label == data)


@pytest.mark.parametrize(
    ("declaration", "alteration", "explanation"),
    [
        (EXP, "approximates", "ex2.approx.f32"),
        (BRANCHES, "approximates", "ex2.approx.f32"),
        (RATIO, "approximates", "ex2.approx.f32"),
        (FUSABLE, "fuses", "fused mul.f32"),
    ],
)
def test_what_the_ptx_leaves_open_is_explained(declaration, alteration, explanation):
    case = first_case(*declaration)
    assert outcome_of(case).kind == "identical"
    assert outcome_of(case, alteration)[1:4] == ("explained", "", {explanation})


@pytest.mark.parametrize(
    ("declaration", "alteration", "words"),
    [
        (SUM, "rounds sums down", "depend on no approximate instruction"),
        (BRANCHES, "rounds sums down", "depend on no approximate instruction"),
        (ATOMIC, "rounds sums down", "depend on no approximate instruction"),
        (EXP, "has a bad exp", "ex2.approx.f32 can explain: the GPU is outside the tolerance"),
        (EXP, "writes nothing", "the GPU is outside the tolerance"),
        (SUM, "changes its input", "only on the GPU, the input x was changed"),
        (SUM, "faults", "only the GPU faults"),
    ],
)
def test_any_other_difference_is_not(declaration, alteration, words):
    outcome = outcome_of(first_case(*declaration), alteration)
    assert outcome.kind == "unexplained"
    assert words in outcome.message


def test_a_product_is_no_excuse_where_it_cannot_be_fused():
    unfused = first_case(*FUSABLE, options=["--fmad=false"])
    alone = first_case("out[i] = x[i] * y[i];", np.multiply, LOOSE)
    assert outcome_of(unfused, "rounds products down").kind == "unexplained"
    assert outcome_of(alone, "rounds products down").kind == "unexplained"


def test_only_atomics_excuse_an_operator_that_is_not_deterministic():
    atomic, plain = (first_case(*each, deterministic=False) for each in (ATOMIC, SUM))
    assert outcome_of(atomic, "rounds sums down").explanations == {"order of atomics"}
    assert outcome_of(plain, "rounds sums down").kind == "unexplained"


def test_a_tie_that_only_the_last_bit_of_an_estimate_tips_is_explained():
    assert outcome_of(built_in("pow", "special"), "approximates").kind == "explained"


@pytest.mark.parametrize(
    ("type", "statement"),
    [
        ("f64", "out[i] = rsqrt((double)x[i]);"),
        (
            "f16x2",
            """unsigned h; asm("cvt.rn.f16x2.f32 %0, %1, %1;"
            "ex2.approx.f16x2 %0, %0;" : "=r"(h) : "f"(x[i])); out[i] = h >> 16;""",
        ),
    ],
)
def test_estimates_of_other_widths_are_perturbed_too(type, statement):
    run = CpuRun(first_case(statement, np.add, LOOSE), seed=0)
    assert all(name.endswith(type) for name in run.inexact)
    assert run.dependent(0, np.ones(200, bool)).all()


def test_a_nans_payload_is_free_after_arithmetic_but_never_the_poison():
    case = built_in("add", "special")
    assert outcome_of(case, "has other NaNs")[1:4] == ("explained", "", {"NaN payload"})
    all_nan = first_case("out[i] = sqrtf(-x[i]);", lambda x, y: np.sqrt(-x), LOOSE)
    assert outcome_of(all_nan, "writes nothing").kind == "unexplained"
    copy = "out[i] = __int_as_float(__float_as_int(x[i]) | 0x7F800000);"
    assert outcome_of(first_case(copy, np.add, LOOSE), "has other NaNs").kind == "unexplained"


def test_a_kernel_that_faults_on_the_cpu_never_reaches_the_gpu():
    (outcome,) = compare_with_gpu([first_case("out[i + 1] = 0;", np.add, LOOSE)], None, seed=0)
    assert outcome.kind == "blocked"
    assert outcome.message.startswith("on the CPU device")


def test_a_replay_tells_a_stale_entry_from_a_difference():
    case = first_case(*EXP)
    same, near, far = (
        outcome_of(case, *e).entry for e in ([], ["approximates"], ["has a bad exp"])
    )
    kinds = [compare_with_entry(case, each, seed=0).kind for each in (same, near, far)]
    assert kinds == ["identical", "explained", "unexplained"]

    changed = replace(same, outputs=[replace(same.outputs[0], digest="0")])
    assert "has changed on the CPU device" in compare_with_entry(case, changed, seed=0).message
    assert compare_with_entry(case, far, seed=1).kind == "stale"
    assert compare_with_entry(first_case(*BRANCHES), far, seed=0).kind == "stale"
    moved_down = first_case("\n\n" + EXP[0], *EXP[1:])
    assert compare_with_entry(moved_down, same, seed=0).kind == "identical"


def test_the_command_saves_a_record_that_replays_without_a_gpu(command, in_process, tmp_path):
    chosen = "exp", "take", "--dtype", "float32", "-n", "2", "--save", "record.json"
    result = command("crosscheck", *chosen, *LOAD, STAND_IN="approximates")
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"\nexp +\d* +\d+ +ex2\.approx", result.stdout)
    path = tmp_path / "record.json"
    record = json.loads(path.read_text())
    assert record["device"] == StandIn.description

    status, out, _ = in_process("crosscheck", "--replay", path)
    counts = re.search(r"(\d+) identical, (\d+) explained, 0 unexplained\n$", out).groups()
    assert (status, sum(map(int, counts))) == (0, len(record["entries"]))

    first, second, *_ = (each for each in record["entries"] if each["id"].startswith("exp"))
    stale = [first | {"key": "0"}, first | {"id": "gone/float32"}]
    damaged = first | {"outputs": [{"digest": "", "samples": [[10**9, 0]]}]}
    for change, wanted, words in [
        ({"entries": [*stale, second]}, 0, "2 stale"),
        ({"entries": stale}, 3, "nothing was compared"),
        ({"entries": []}, 3, "nothing was compared"),
        ({"entries": [damaged]}, 2, "is damaged"),
        ({"version": 2}, 2, "upgrade gpuops"),
    ]:
        path.write_text(json.dumps(record | change))
        status, out, errors = in_process("crosscheck", "--replay", path)
        assert (status, words in out + errors) == (wanted, True)


def test_a_record_that_cannot_be_written_costs_no_findings(command, tmp_path):
    (tmp_path / "spoil.py").write_text(
        "import multiprocessing, os\nif multiprocessing.parent_process(): os.mkdir('record')"
    )
    words = "add", "--dtype=float32", "--save=record", "--load=spoil.py", *LOAD
    result = command("crosscheck", *words, STAND_IN="rounds sums down")
    assert (result.returncode, "UNEXPLAINED add/" in result.stdout) == (2, True)
    assert "cannot write record" in result.stderr


def test_the_command_lists_each_unexplained_case_with_a_rerun(command):
    chosen = "add", "--dtype", "float32", *LOAD
    result = command("crosscheck", *chosen, STAND_IN="rounds sums down")
    assert result.returncode == 1
    listed = re.findall(r"^(?:UNEXPLAINED|  also:) add/", result.stdout, re.MULTILINE)
    assert f" {len(listed)} unexplained" in result.stdout
    details, rerun = re.search(
        r"(UNEXPLAINED.*?)rerun: gpuops (.*?)\n", result.stdout, re.S
    ).groups()
    again = command(*shlex.split(rerun), STAND_IN="rounds sums down")
    assert (again.returncode, details in again.stdout) == (1, True)


def test_without_a_gpu_the_command_does_not_pass(command, in_process):
    result = command("crosscheck", "exp", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, result.stderr.count("\n")) == (3, 1)
    for flags in (["--device", "cpu"], ["--replay", "a", "--save", "b"], ["--save", "."]):
        assert in_process("crosscheck", *flags)[0] == 2


def test_version_1_still_opens():
    record = FORMAT.read(ROOT / "tests/reporting/samples/crosscheck-1.json", Record)
    assert record.device == StandIn.description
    assert len(record.entries[0].outputs[0].samples) == 16


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("docs/results/**/crosscheck*.json")), ids=lambda path: path.name
)
def test_the_cpu_device_agrees_with_each_record_of_a_gpu(path, command):
    record = FORMAT.read(path, Record)
    is_real = re.search(r", sm_\d+$", record.device) and "stand-in" not in record.device
    assert is_real, "commit a record only from a real GPU"
    result = command("crosscheck", "--replay", path)
    recorded = record.versions["nvrtc"]
    if result.stdout.endswith(" stale: nothing was compared\n") and recorded != toolchain().version:
        pytest.skip(f"all of it is stale, and it needs NVRTC {recorded}")
    assert result.returncode == 0, result.stdout + result.stderr


def test_no_result_of_a_stand_in_is_published():
    files = [path for path in ROOT.glob("docs/results/**/*") if path.is_file()]
    assert [path for path in files if cuda_stand_in.NAME.encode() in path.read_bytes()] == []
