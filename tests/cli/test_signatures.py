"""`gpuops check` and `gpuops bench` on kernels of any form."""

import json
import re
import shlex
import sys

import pytest

from gpuops.cli import main

SOURCE = """
#define ELEMENTWISE(name, expression) \\
    __global__ void name(float* dst, int count, const float* src) { \\
        const int i = blockIdx.x * blockDim.x + threadIdx.x; \\
        if (i < count) dst[i] = expression; \\
    }
ELEMENTWISE(negate_right, -src[i])
ELEMENTWISE(negate_wrong, src[i])

__global__ void __launch_bounds__(64) scale(
        float2* __restrict__ out,  // pairs, (x, y)
        const float2* in, const float* bias, float alpha, int ld, int rows, int COLS) {
    extern __shared__ float2 row[];
    for (int c = threadIdx.x; c < COLS / 2; c += 64) {
        row[c] = in[blockIdx.y * ld / 2 + c];
        const float shift = bias ? *bias : 0;
        out[blockIdx.y * ld / 2 + c] = {alpha * row[c].x + shift, alpha * row[c].y + shift};
    }
}
"""
SCALE = shlex.split(
    'k.cu --kernel scale --reference numpy:multiply --signature "in[Rows, Cols], alpha -> '
    'out[Rows, Cols]" --grid 1,Rows --block 64 --shared "4 * Cols" --arg ld=Cols --arg bias=null'
)
SMALL = ["--where", "Rows <= 64, Cols <= 512"]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "k.cu").write_text(SOURCE)

    def run(command, *arguments):
        monkeypatch.setattr(sys, "argv", ["gpuops", command, "--device=cpu", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


def test_the_flags_that_a_check_advises_silence_it(run):
    status, out = run("check", *SCALE, *SMALL)
    assert status == 1
    assert "in: f32[Rows, Cols], alpha: f32 -> out: f32[Rows, Cols], grid (1, Rows)" in out
    advised = re.findall(r"(?:give|Declare) (--.*)\.$", out, re.MULTILINE)
    assert advised == ['--where "Cols % 2 == 0"', "--waive signed_zero", "--aligned"]
    status, out = run("check", *SCALE, *SMALL, *shlex.split(" ".join(advised)))
    assert status == 0
    assert "0 failures and 0 warnings" in out
    assert run("check", *SCALE, *SMALL, *shlex.split(advised[0]), "--strict")[0] == 1


def test_a_glob_checks_each_kernel_and_an_output_may_come_first(run):
    flags = "k.cu", "--reference=numpy:negative", "--max-elements=999"
    status, out = run("check", *flags, "--kernel=negate_*")
    assert status == 1
    assert re.search(r"negate_right in k.cu[^\n]*\n\n0 failures", out)
    assert re.search(r"negate_wrong in k.cu[^\n]*\n\nFAILED wrong-value", out)
    assert out.endswith("1 of 2 kernels passed\n")
    assert run("check", *flags, "--kernel=*_right", "--signature=src[Count] -> dst[Count]")[0] == 0
    assert run("check", *flags, "--kernel=softmax_*")[0] == 2


def test_a_kernel_of_no_plain_form_gets_a_signature_to_start_from(run):
    status, out = run("check", "k.cu", "--kernel=scale", "--reference=numpy:multiply")
    shape = "[LD, ROWS, COLS]"
    assert status == 2
    assert f'--signature "in{shape}, bias{shape}, alpha -> out{shape}"' in out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("ld=Cols", "ld=cols", "unknown name 'cols'"),
        ("ld=Cols", "lda=Cols", "has no parameter 'lda'; did you mean 'ld'"),
        ("ld=Cols", "alpha=2", "nothing gives scale its parameter ld"),
        ("ld=Cols", "ld", "--arg is NAME=FORMULA"),
        ("bias=null", "bias=8", "bias is a pointer"),
        ("1,Rows", "1,1,1,1", "--grid takes 1 to 3 formulas"),
        ("1,Rows", "exit(0)", "not allowed in a formula"),
        ("alpha ->", "alpha[1] ->", "alpha is a number"),
        ("in[", "x[", "has no parameter 'x'"),
    ],
)
def test_a_mistake_is_bad_usage(run, old, new, words):
    status, out = run("check", *(word.replace(old, new) for word in SCALE))
    assert status == 2
    assert words in out


def test_bench_counts_a_kernel_with_a_signature(run, tmp_path):
    flags = *SCALE, "--where=Cols % 2 == 0", "--json=counts.json"
    assert run("bench", *flags, "--shape=Rows=8,Cols=256")[0] == 0
    (case,) = json.loads((tmp_path / "counts.json").read_text())["cases"]
    assert (case["shapes"], case["counts"]["access_bytes"]) == ([[8, 256]], 8)
    assert run("bench", *flags, "--shape=8x256", "--arg=alpha=3")[0] == 1
    assert run("bench", *flags, "--shape=Cols=7")[0] == 2
