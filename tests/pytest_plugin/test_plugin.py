import re
import shlex

import pytest

HEADER = """
import numpy as np, pytest, gpuops
from gpuops import ops
from tests.helpers import kernel
"""


@pytest.fixture(autouse=True)
def _no_other_plugins(monkeypatch):
    """Those that happen to be installed may import NumPy, print or warn."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")

    def run(source, *arguments):
        pytester.makepyfile(test_mine=HEADER + source)
        return pytester.runpytest_subprocess("-p", "gpuops.pytest_plugin", *arguments)

    return run


def test_the_plugin_is_idle_until_used(pytester):
    pytester.makepyfile(
        "import sys\ndef test_it(): assert not {'numpy', 'cupy'} & set(sys.modules)"
    )
    result = pytester.runpytest_subprocess("-p", "gpuops.pytest_plugin", "-q")
    result.assert_outcomes(passed=1)
    assert "gpuops" not in result.stdout.str()


MISTAKES = """
def poke(tensor, index):
    kernel("float* x", f"x[{index}] = 7;")((1,), (1,), (tensor,))

def test_wrong_value(make_tensor, assert_matches):
    x = make_tensor((4,), "float32", fill=[1, 2, 3, 4])
    assert_matches(ops.add(x, x), [2, 4, 6.5, 8])

def test_unwritten(make_tensor, assert_matches):
    assert_matches(make_tensor((2,), "float32"), [np.nan, np.nan])

def test_damaged_guard(make_tensor):
    poke(make_tensor((2, 3), "float32", layout="padded"), 3)

def test_past_the_end(make_tensor):
    poke(make_tensor((4,), "float32"), 4)

def test_changed_input(make_tensor):
    poke(make_tensor((4,), "float32", fill=1), 2)

def test_changed_on_purpose(make_tensor, assert_matches):
    x, y = make_tensor((2,), "float32", fill=1), make_tensor((2,), "float32", fill=1)
    poke(x, 1)
    assert_matches(x, [1, 7])
    ops.add(y, y, out=y)
"""


def test_mistakes_fail_the_test_itself(run):
    result = run(MISTAKES)
    result.assert_outcomes(failed=5, passed=1)
    result.stdout.fnmatch_lines(
        [
            "*1 of 4 elements are wrong. The worst is result[[]2]:",
            "*tensor0[[]2]  3.0*",
            "*rerun: pytest test_mine.py::test_wrong_value --gpuops-seed=0 --gpuops-device=cpu",
            "*2 were never written*",
            "*the guard band of tensor0 is damaged*",
            "*out-of-bounds write*",
            "*the input tensor0 was changed*",
            "gpuops: ran on cpu (*), seed 0",
        ]
    )


RECORD = """
@pytest.mark.parametrize("n", range(4))
def test_it(n, make_tensor):
    a, b = (make_tensor((4,), "int64", fill=gpuops.integers()).host for _ in range(2))
    assert (a != b).all()
    with open("drawn", "a") as file:
        file.write(f"{n} {a.tolist()}\\n")
"""


def test_data_follows_the_seed_and_not_the_order_the_selection_or_the_worker(run, pytester):
    def drawn(*arguments):
        result = run(RECORD, *arguments)
        assert result.ret == 0
        lines = set((pytester.path / "drawn").read_text().splitlines())
        (pytester.path / "drawn").unlink()
        return lines, re.search(r"ran on cpu .* seed (\d+)", result.stdout.str())[1]

    parallel, seed = drawn("-p", "xdist", "-n2", "--gpuops-seed=random")
    assert len({line[2:] for line in parallel}) == 4
    assert drawn("-k", "2 or 3", "-o", f"gpuops_seed={seed}")[0] < parallel
    assert drawn()[0].isdisjoint(parallel)


def test_the_device_flag_beats_the_environment_and_a_missing_gpu_is_never_a_skip(run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run("def test_a(): pass", "--gpuops-device=cuda")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*the device cuda needs a GPU*"])
    monkeypatch.setenv("GPUOPS_DEVICE", "cuda")
    result = run("def test_a(gpuops_device): pass\ndef test_b(): ops.exp(np.ones(1))")
    result.assert_outcomes(errors=1, failed=1)
    result.stdout.fnmatch_lines(["*the device cuda needs a GPU*"])


def test_the_shipped_suite_validates_operators_from_a_conftest(pytester, monkeypatch):
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")
    pytester.makeconftest(
        "pytest_plugins = ['gpuops.pytest_plugin']\n"
        "import gpuops\nfrom tests.validation.faulty_operators import declare\n"
        "gpuops.register(declare('wrong_value'))"
    )
    result = pytester.runpytest_subprocess("--pyargs", "gpuops.suite", "--gpuops-operator=wrong*")
    assert result.ret == 1
    _, *arguments = shlex.split(re.search(r"rerun: (.*)", result.stdout.str())[1])
    pytester.runpytest_subprocess(*arguments).assert_outcomes(failed=1)
