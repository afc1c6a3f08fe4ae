"""Files and dtypes as people type them. The commands run in this process."""

import sys

import pytest

from gpuops.cli import main

NEGATE = """#include <cuda_fp16.h>
#include <cuda_bf16.h>
__global__ void negate(const IN* x, OUT* out, long long n) {
    long long i = blockIdx.x * 256ll + threadIdx.x;
    if (i < n) ((REAL*)out)[i] = -((const REAL*)x)[i];
}"""
OPERATOR = """import gpuops, numpy
gpuops.register(gpuops.Elementwise(
    "flipped", "-x", inputs=["x"], dtypes=["float32"], reference=numpy.negative,
    tolerance=gpuops.Tolerance(),
))"""
SMALL = {"check": ["--max-elements", "64"], "bench": ["--shape", "64"]}
each_command = pytest.mark.parametrize("command", list(SMALL))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, scratch_registry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpuops", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def negate(run, tmp_path):
    def negate(command, types, dtypes=(), file="k.cu", reference="numpy:negative"):
        macros = zip(("IN", "OUT", "REAL"), types.split(","), strict=True)
        (tmp_path / file).write_text("".join(f"#define {a} {b}\n" for a, b in macros) + NEGATE)
        flags = [f"--dtype={each}" for each in dtypes]
        return run(command, file, "--reference", reference, *flags, *SMALL[command])

    return negate


@each_command
def test_float_means_float64_and_the_message_says_so(negate, command):
    assert negate(command, "float,float,float", ["float"]) == (
        2,
        "error: --dtype float, which is NumPy's name for float64, does not fit parameter 1 of "
        "negate, a pointer to float32; give --dtype float32, or leave --dtype out\n",
    )


@pytest.mark.parametrize(
    ("types", "dtypes", "ending"),
    [
        ("double,double,double", ["float32"], "give --dtype float64, or leave --dtype out"),
        ("half,half,half", ["bfloat16"], "give --dtype float16, or leave --dtype out"),
        ("void,float,float", ["float32", "float16"], "give --dtype NAME --dtype float32"),
    ],
)
def test_one_float_type_is_refused_for_another(negate, types, dtypes, ending):
    status, text = negate("check", types, dtypes)
    assert status == 2
    assert text.endswith(f"{ending}\n")


@pytest.mark.parametrize(
    ("types", "dtype"),
    [
        ("float,float,float", "f4"),
        ("void,float4,float", "float32"),
        ("half2,unsigned short,half", "float16"),
        ("unsigned char,unsigned char,double", "float"),
        ("float,float,int", "int32"),
    ],
)
def test_other_pointers_may_hold_any_dtype(negate, types, dtype):
    status, text = negate("check", types, [dtype])
    assert status == 0, text


@each_command
def test_suffixes_may_be_in_capitals(negate, tmp_path, command):
    (tmp_path / "REF.PY").write_text("def f(x):\n    return -x")
    status, text = negate(command, "float,float,float", file="K.CU", reference="REF.PY:f")
    assert status == 0, text


def test_bench_knows_a_file_in_capitals_from_an_operator(run):
    status, text = run("bench", "K.CU")
    assert status == 2
    assert "one FILE.cu with --reference" in text


@pytest.mark.parametrize("is_a_setting", [False, True])
def test_operators_load_from_a_file_in_capitals(run, tmp_path, monkeypatch, is_a_setting):
    (tmp_path / "MINE.PY").write_text(OPERATOR)
    if is_a_setting:
        (tmp_path / "pyproject.toml").write_text('[tool.gpuops]\nload = ["MINE.PY"]')
        (tmp_path / "below").mkdir()
        monkeypatch.chdir(tmp_path / "below")
    status, text = run("describe", "flipped", *([] if is_a_setting else ["--load", "MINE.PY"]))
    assert status == 0, text
    assert "flipped" in text


@each_command
@pytest.mark.parametrize("place", ["leaves.py", "leaves"])
def test_a_reference_that_exits_on_import_is_bad_usage(negate, tmp_path, command, place):
    (tmp_path / "leaves.py").write_text("raise SystemExit(0)")
    assert negate(command, "float,float,float", reference=f"{place}:f") == (
        2,
        f"error: cannot load {place}: SystemExit: 0\n",
    )
