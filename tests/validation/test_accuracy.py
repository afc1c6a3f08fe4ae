import re
import tracemalloc

import numpy as np
import pytest

import gpuops
from gpuops.catalog import REGISTRY
from gpuops.devices.discovery import get_device
from gpuops.numerics.dtypes import bits
from gpuops.validation.accuracy import AccuracySweep, bin_of, bin_values
from tests.validation.faulty_operators import declare

FLOAT32 = np.dtype("float32")


def measure(expression, dtype, inputs="x", reference=lambda x: x, batches=None, **options):
    operator = gpuops.Elementwise(
        "demo",
        expression,
        inputs=list(inputs),
        dtypes=[dtype],
        reference=reference,
        tolerance=gpuops.Tolerance(ulp=3),
    )
    survey = AccuracySweep(operator, np.dtype(dtype), **options)
    chosen = list(survey.batches())[batches or slice(None)]
    survey.batches = lambda: chosen
    return survey.run(get_device(), seed=0)


@pytest.mark.parametrize(("dtype", "ulp"), [("float16", 2**-10), ("bfloat16", 2**-7)])
@pytest.mark.parametrize("steps", [3, 4])
def test_one_wrong_16_bit_input_is_found(dtype, ulp, steps):
    result = measure(f"x == 1.25f ? x + {steps * ulp} : x", dtype)
    assert (result.scope, result.count) == ("all", 65536)
    assert (result.peak.error, result.peak.inputs["x"]) == (steps, 1.25)
    assert bool(result.failure) == (steps > 3)
    assert np.flatnonzero(result.profile).tolist() == [bin_of(result.peak.inputs["x"])]


def test_one_wrong_pair_of_8_bit_integers_is_found():
    result = measure("x == -77 && y == 101 ? 0 : x ^ y", "int8", "xy", np.bitwise_xor)
    assert (result.count, result.peak.inputs) == (65536, {"x": -77, "y": 101})
    assert "1 of 65,536" in result.failure


def test_a_wrong_nan_is_an_infinite_error_and_a_wrong_zero_fails_too():
    assert measure("isnan(x) ? 0 : x", "float32").peak.error == np.inf
    assert "sign of zero" in measure("x + 0.f", "float32").failure


def test_the_exhaustive_chunks_hold_each_float32_once():
    batches = list(AccuracySweep(REGISTRY.find("exp"), FLOAT32, exhaustive=True).batches())
    assert len(batches) * batches[0].shapes[0][0] == 2**32
    for number in (0, 1, 2048, 4095):
        patterns = bits(batches[number].draw(0)["x"])
        assert np.array_equal(patterns, np.arange(number << 20, number + 1 << 20))
    *_, last = AccuracySweep(REGISTRY.find("where"), FLOAT32, exhaustive=True).batches()
    assert [np.unique(bits(each)).size for each in last.draw(0).values()] == [256, 2**20, 2**20]


def test_an_unwritten_element_fails_though_fresh_memory_holds_the_right_zero():
    operator = declare("unwritten_nan")
    operator.reference = lambda x: np.where(np.isnan(x), 0, 2 * x)
    assert "never written" in AccuracySweep(operator, FLOAT32).run(get_device(), 0).failure


def test_an_exhaustive_run_finds_what_samples_miss_and_keeps_no_chunk():
    expression = "__float_as_uint(x) == 0x40490fdb ? 3 : x"
    assert not measure(expression, "float32").failure
    tracemalloc.start()
    result = measure(expression, "float32", exhaustive=True, batches=slice(1020, 1036))
    (kept, peak), _ = tracemalloc.get_traced_memory(), tracemalloc.stop()
    assert (result.count, result.peak.inputs["x"]) == (16 << 20, np.float32(np.pi))
    assert kept < 4e6
    assert peak < 1e9


@pytest.mark.parametrize("dtype", ["int8", "uint16", "bfloat16", "float32", "float64"])
def test_a_bins_value_lies_in_that_bin(dtype):
    values = bin_values(np.dtype(dtype))[: 256 ** np.dtype(dtype).itemsize]
    assert np.array_equal(bin_of(values), np.arange(values.size))


@pytest.fixture
def run(python):
    return lambda *arguments: python("-m", "gpuops", "accuracy", *arguments)


def test_the_command_prints_a_table_and_draws_a_plot(run, tmp_path, gpuops_device):
    dtypes = ["--dtype", "float16", "--dtype", "float32", "--dtype", "uint8"]
    result = run("exp", "rmulh", *dtypes, "--plot", "my $plot.svg")
    assert result.returncode == 0, result.stderr
    assert f"on {gpuops_device.name} (" in result.stdout
    assert re.search(r"exp +float16 +all 65,536 +[01] ULP +1 ULP", result.stdout)
    assert re.search(r"exp +float32 +[\d,]+ samples +[12] ULP +2 ULP +x=", result.stdout)
    assert re.search(r"rmulh +uint8 +all 65,536 +0 +exact", result.stdout)
    assert (tmp_path / "my $plot.svg").read_text().count('id="axes_') == 3


@pytest.mark.parametrize(
    ("expression", "words"), [("__expf(x)", "ULP, FAILED"), ("nonsense(x)", "does not compile")]
)
def test_a_wrong_kernel_fails_the_command(expression, words, run, tmp_path):
    (tmp_path / "mine.py").write_text(
        f"import gpuops, numpy\ngpuops.register(gpuops.Elementwise('mine', '{expression}',"
        "inputs=['x'], dtypes=['float32'], reference=numpy.exp, tolerance=gpuops.Tolerance(ulp=2)))"
    )
    result = run("mine", "--load", "mine.py")
    assert result.returncode == 1
    assert words in result.stdout
    assert "FAILED mine float32" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["exp", "--dtype", "int8"], "none of these operators takes int8"),
        (["exp", "--dtype", "flaot32"], "did you mean 'float32'"),
        (["exp", "--plot", "errors.txt"], "must end in .png"),
        (["exp", "--plot", "missing/errors.png"], "cannot write"),
        (["cos_sim", "exp", "--plot", "errors.png"], "not elementwise"),
        (["exp", "--dtype", "float64"], "--exhaustive needs"),
        (["*exp*", "log*", "a*", "--plot", "errors.png"], "holds 48 panels"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_measured(arguments, message, run, tmp_path):
    result = run(*arguments, "--exhaustive")
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
