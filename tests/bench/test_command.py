"""`gpuops bench` without a GPU."""

import json
from pathlib import Path

import pytest

import gpuops
from gpuops.bench.results import FORMAT, Benchmark
from gpuops.bench.workloads import WITH_TARGETS, operator_workloads
from gpuops.catalog import REGISTRY

REVERSE = [
    Path(__file__).with_name("reverse.cu"),
    "--reference",
    "numpy:fliplr",
    "--shape",
    "4x1024",
]
ADD = ["add", "--dtype", "float32", "--shape", "8x256"]


def test_an_operator_gives_counts_that_say_what_they_are(bench, tmp_path):
    ran = bench("negative", "--dtype", "float32", "--lines", "--plot", "chart.svg")
    assert ran.status == 0
    assert "counts, not times" in ran.text
    assert ran.row("negative/float32/contiguous")[1:] == ["0", "0", "16", "100.0%", "1", "none"]
    assert ran.row("16-byte accesses") == ["met", "in", "1", "of", "1"]
    assert ran.row("light elementwise: 95% of copy bandwidth") == ["not", "measured"]
    assert "global read of 16 bytes: 1,024 requests" in ran.text
    assert "Counts, not times" in (tmp_path / "chart.svg").read_text()
    saved, (case,) = ran.saved, ran.saved["cases"]
    assert (saved["format"], saved["version"], saved["kind"]) == ("gpuops-bench", 1, "counts")
    assert (case["times"], case["bytes"], case["counts"]["sector_bytes"]) == (None, 2**20, 2**20)


def test_a_users_kernel_and_its_regression(bench):
    good = bench(*REVERSE, "-DSTRIDE=1", save="good.json")
    assert good.status == 0
    assert good.row("reverse/float32/4x1024")[3:] == ["4", "100.0%", "1", "none"]
    assert bench(*REVERSE, "-DSTRIDE=1", "--baseline", "good.json").status == 0

    bad = bench(*REVERSE, "-DSTRIDE=4", "--baseline", "good.json", save="bad.json")
    assert bad.status == 1
    assert "its worst conflict is at reverse.cu:4" in bad.text
    assert "REGRESSION reverse/float32/4x1024: conflict_ways went from 1 to 4" in bad.text
    assert "bank_passes went from 256 to 1,024" in bad.text
    assert bench(*REVERSE, "-DSTRIDE=1", "--baseline", "bad.json").status == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--reference", "numpy:flipud"], "elements are wrong"),
        (["--threads", "128"], "uninitialised"),
    ],
)
def test_a_wrong_kernel_gets_no_figures(more, message, bench):
    ran = bench(*REVERSE, "-DSTRIDE=1", *more)
    assert (ran.status, ran.saved["cases"][0]["counts"]) == (1, None)
    assert message in ran.text


def test_a_users_operators_are_measured_or_fail_one_by_one(bench):
    def launch(x, out):
        gpuops.ops.add(x, x, out=out)
        gpuops.ops.add(out, x, out=out)

    for name, factor in [("triple", 3), ("wrong_triple", 4)]:
        gpuops.register(
            gpuops.Operator(
                name,
                launch,
                lambda x: x,
                inputs=["x"],
                dtypes=["float32"],
                reference=lambda x, factor=factor: factor * x,
                tolerance=gpuops.Tolerance(ulp=1),
            )
        )
    ran = bench("*triple", "--shape", "4096")
    right, wrong = ran.saved["cases"]
    assert ran.status == 1
    assert (len(right["kernels"]), right["counts"]["reads"], wrong["verdict"]) == (2, 3, "failed")


def test_what_the_cpu_device_cannot_run_is_no_verdict(bench, tmp_path):
    (tmp_path / "k.cu").write_text(
        "__global__ void k(const float* x, float* out, int n) { out[0] = clock(); }"
    )
    ran = bench("k.cu", "--reference", "numpy:negative", "--shape", "8")
    assert (ran.status, ran.saved["cases"][0]["verdict"]) == (3, "blocked")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ad"], "no operator matches 'ad'"),
        (["exp", "--dtype", "int8"], "none of these operators takes int8"),
        (["add", "--shape", "4x0"], "a shape is extents above 0"),
        (["add", "--shape", "65536x65536"], "the limit for counts is 16,777,216"),
        (["add", "--ulp", "3"], "one FILE.cu with --reference"),
        (["k.cu"], "one FILE.cu with --reference"),
        (["none.cu", "--reference", "numpy:add"], "cannot read 'none.cu'"),
        ([*REVERSE, "-DSTRIDE=1", "--shape", "64"], "takes a shape such as 4096x1024"),
        ([*ADD, "--plot", "chart.gif"], "must end in .png"),
        (["*", "--plot", "chart.png"], "a plot holds 200 cases"),
        ([*ADD, "--baseline", "out.json"], "would replace the baseline"),
        ([*ADD, "--baseline", "none.json"], "cannot read none.json"),
    ],
)
def test_bad_usage_is_refused_before_anything_runs(arguments, message, bench):
    ran = bench(*arguments)
    assert (ran.status, ran.saved) == (2, None)
    assert message in ran.text


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda run: run.update(kind="times"), 2, "holds times, and this run gives counts"),
        (lambda run: run.update(version=2), 2, "upgrade gpuops"),
        (lambda run: run["cases"][0].update(name="other"), 2, "counts for none of these cases"),
        (lambda run: run["cases"][0]["counts"].pop("reads"), 2, "counts.reads is missing"),
        (lambda run: run["cases"][0]["counts"].update(reads="inf"), 2, "no number of reads"),
        (lambda run: run["cases"][0].update(shapes=[[1]]), 1, "its shapes went from"),
        (lambda run: run["cases"][0]["counts"].update(sector_bytes=24575), 1, "24,575 to 24,576"),
        (lambda run: run["cases"][0]["counts"].update(access_bytes=32), 1, "from 32 to 16"),
        (lambda run: run["versions"].update(nvrtc="1.0"), 0, "the baseline has nvrtc 1.0"),
    ],
)
def test_baselines(change, status, message, bench, tmp_path):
    saved = bench(*ADD).saved
    change(saved)
    (tmp_path / "old.json").write_text(json.dumps(saved))
    ran = bench(*ADD, "--baseline", "old.json")
    assert ran.status == status
    assert message in ran.text


def test_version_1_still_opens():
    samples = Path(__file__).with_name("samples")
    (counted,) = FORMAT.read(samples / "counts-1.json", Benchmark).cases
    assert (counted.shapes, counted.counts.sector_bytes) == ([(8, 256)] * 2, 24576)
    timed = FORMAT.read(samples / "times-1.json", Benchmark)
    assert (timed.cases[0].times.speedup("cupy"), timed.host["RawKernel"].spread) == (2.5, 0)


def test_an_input_counts_though_the_output_is_larger(bench):
    (case,) = bench("concat", "--dtype", "float32", "--shape", "64x64").saved["cases"]
    assert case["counts"]["reads"] == 1


@pytest.mark.parametrize("shape", [(7,), (3, 5, 7)])
def test_a_shape_of_any_rank_gives_a_case(shape):
    for name in set(WITH_TARGETS) - {"attention"}:  # which takes four axes
        workload = next(operator_workloads(REGISTRY.find(name), shape=shape))
        assert shape in workload.problem("counts").shapes
