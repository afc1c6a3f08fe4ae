"""`check --like`: a built-in operator gives the reference and the signature."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.checker.arguments import read_options
from gpuops.checker.like import Likeness
from gpuops.jobs.kernels.like_signature import launcher_like
from gpuops.jobs.kernels.signature_launcher import LaunchFlags

KERNELS = Path(__file__).with_name("kernels.cu")
CHECK = ("check", KERNELS, "--device=cpu", "--threads=32", "--max-elements=40")


def test_a_softmax_needs_neither_reference_nor_signature(command):
    status, shown = command(*CHECK, "--kernel=softmax", "--like=softmax")
    assert status == 0
    assert "logits: f32[ROWS, COLS] -> y: f32[ROWS, COLS]" in shown


def test_a_parameter_named_after_an_attribute_is_varied(command):
    status, shown = command(*CHECK, "--kernel=rms_norm", "--like=rms_norm")
    assert (status, "eps: float32 = 1.0" in shown) == (1, True)


@pytest.mark.parametrize(
    ("kernel", "like", "signature"),
    [
        (
            "rms_norm",
            "rms_norm",
            "x: f32[R, HIDDEN], weight: f32[HIDDEN], eps: f32 -> out: f32[R, HIDDEN]",
        ),
        ("row_sums", "sum", "x: f32[ROWS, COLS] -> sums: f32[ROWS]"),
        ("row_sums", "sum(axis=0)", "x: f32[ROWS, COLS] -> sums: f32[COLS]"),
        ("leaky", "leaky_relu", "x: f16[N] -> y: f16[N]"),
    ],
)
def test_the_signature_is_in_the_kernels_own_names(kernel, like, signature):
    found = gpuops.Kernel.from_file(KERNELS, kernel)
    assert str(launcher_like(Likeness(like), found, (), LaunchFlags())[1]["signature"]) == signature


@pytest.mark.parametrize(
    ("like", "dtypes", "signature"),
    [
        ("less", ["int8"], "x: i8[N], y: i8[N] -> out: bool[N]"),
        ("where", ["float16"], "cond: bool[N], x: f16[N], y: f16[N] -> out: f16[N]"),
        ("argmax", ["float32"], "x: f32[N] -> out: i64[()]"),
        ("mean(axis=1, keepdims=True)", ["float64"], "x: f64[R, C] -> out: f64[R, 1]"),
        ("matmul(transpose_b=True)", ["float16"], "a: f16[M, K], b: f16[N, K] -> out: f16[M, N]"),
        ("rms_norm", ["bfloat16", "float32"], "x: bf16[R, C], weight: f32[C] -> out: bf16[R, C]"),
    ],
)
def test_an_operators_own_signature(like, dtypes, signature):
    assert Likeness(like).signature(dtypes) == signature


@pytest.mark.parametrize(
    ("like", "signature", "arguments", "answer"),
    [
        ("sum", "x: f32[R, C], C: i32 -> f32[R]", [[[1, 2], [3, 4]], 2], [3, 7]),
        ("subtract", "y: f32[N], x: f32[N] -> f32[N]", [[1], [5]], [4]),
        ("multiply", "a: f32[N], alpha: f32 -> f32[N]", [[1, 2], 3.0], [3, 6]),
        ("concat", "a: f32[N], b: f32[N] -> f32[2 * N]", [[1], [2]], [1, 2]),
    ],
)
def test_a_signature_of_ones_own_feeds_the_reference(like, signature, arguments, answer):
    reference = Likeness(like).reference(read_options(signature=signature))
    given = (np.array(x, float) if isinstance(x, list) else x for x in arguments)
    assert reference(*given).tolist() == answer


def test_like_in_python_takes_attributes_and_a_dtype():
    kernel = gpuops.Kernel.from_file(KERNELS, "leaky")

    def launch(x, y):
        kernel((x.size // 64 + 1,), (64,), (x, y, np.int32(x.size)))

    def check(like):
        return gpuops.check(launch, like=like, dtypes=["float16"], max_elements=40, device="cpu")

    assert check(gpuops.create("leaky_relu", negative_slope=0.25)).ok
    assert check("leaky_relu").failures[0].kind == "wrong-value"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"like": "sofmax"}, "did you mean 'softmax'"),
        ({"like": "elu(beta=1)"}, "elu has no attribute 'beta'"),
        ({"like": "elu(alpha=print(1))"}, "name an operator"),
        ({"like": 3}, "name an operator"),
        ({"like": "conv2d"}, "give a signature, with the inputs x, weight, bias"),
        ({"like": "reshape"}, "write a reference"),
        ({"like": "add", "signature": "x: f32[N] -> f32[N]"}, "but this kernel has 1"),
        ({"like": "add", "reference": np.add}, "give only one"),
        ({}, "a reference or like="),
    ],
)
def test_bad_usage(arguments, words):
    with pytest.raises(gpuops.UsageError, match=words):
        gpuops.check(print, **arguments)


def test_a_kernel_of_another_form_is_told_what_to_give():
    with pytest.raises(gpuops.UsageError, match=r"do not fit add.* give a --signature"):
        launcher_like(Likeness("add"), gpuops.Kernel.from_file(KERNELS, "leaky"), (), LaunchFlags())
