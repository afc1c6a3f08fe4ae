"""`check` on float8, which kernels saturate and NumPy overflows."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.numerics.dtypes import E4M3, E5M2
from tests.checker.harness import check, kinds
from tests.checker.test_command import run  # noqa: F401

SOURCE = Path(__file__).parent / "float8_kernels.cu"
NONE, OVERFLOWS, TRUNCATES, CLAMPS_AT_240, THROUGH_BFLOAT16, FLUSHES, SKIPS_ONE = range(7)
SMALL = {"max_elements": 5000, "layouts": "aligned"}


@cache
def kernel(name):
    return gpuops.Kernel.from_file(SOURCE, name)


def launch(name, *arguments):
    kernel(name)((2,), (256,), arguments)


def check_quantiser(fault, dtype=E4M3, reference=np.divide, **options):
    def quantise(x, scale, y):
        flags = np.int32(dtype == E5M2), np.int32(fault)
        launch("quantise", x, scale, y, np.int64(x.size), *flags)

    signature = f"x: f32[N], scale: f32 -> {dtype}[N]"
    where = "0.01 <= scale <= 3"
    return check(quantise, reference, signature=signature, where=where, **SMALL, **options)


def check_dequantiser(fault, **options):
    def dequantise(x, y):
        launch("dequantise", x, y, np.int64(x.size), np.int32(fault))

    return check(dequantise, np.positive, **SMALL, **options)


@pytest.mark.parametrize(("dtype", "fault"), [(E4M3, OVERFLOWS), (E5M2, NONE)], ids=str)
def test_a_quantiser_may_saturate_or_overflow(dtype, fault):
    assert kinds(check_quantiser(fault, dtype)) == []


def test_the_reference_may_cast_for_itself():
    report = check_quantiser(NONE, E4M3, lambda x, scale: (x / scale).astype(E4M3))
    assert set(kinds(report)) <= {"tie?", "cancellation?"}, report


def test_a_reference_that_clips_demands_saturation():
    report = check_quantiser(OVERFLOWS, reference=lambda x, scale: np.clip(x / scale, -448, 448))
    assert not report.ok


@pytest.mark.parametrize("fault", [TRUNCATES, CLAMPS_AT_240, THROUGH_BFLOAT16])
def test_one_step_off_is_wrong(fault):
    report = check_quantiser(fault)
    assert [failure.kind for failure in report.failures] == ["wrong-value"], report


def test_a_tolerance_or_a_precision_can_allow_it():
    assert check_quantiser(TRUNCATES, ulp=1).ok
    assert check_quantiser(THROUGH_BFLOAT16, precision="bfloat16").ok


def test_an_unwritten_element_is_named():
    assert "unwritten" in kinds(check_quantiser(SKIPS_ONE))


def test_flushed_subnormals_of_e4m3_fail_and_replay(tmp_path):
    form = {"signature": "x: f8e4m3[N] -> f32[N]"}
    (failure,) = check_dequantiser(FLUSHES, save=tmp_path, **form).failures
    assert (failure.kind, failure.inputs[0].dtype) == ("subnormals", E4M3)
    assert not check_dequantiser(FLUSHES, replay=failure.saved, **form).ok
    assert kinds(check_dequantiser(NONE, dtypes=["float8_e4m3fn"], output="float32")) == []


def test_rows_from_one_float8_to_the_other():
    def quantise(x, y):
        launch("quantise_rows", x, y, *map(np.int64, x.shape))

    def reference(x):
        return x * 448 / np.abs(x).max(-1, keepdims=True, initial=1e-4)

    signature, where = "x: f8e5m2[R, C] -> f8e4m3[R, C]", "R <= 3, C <= 40"
    report = check(quantise, reference, signature=signature, where=where, **SMALL)
    assert set(kinds(report)) <= {"nan?"}, report


def test_the_command_reads_float8_and_its_packs_from_the_kernel(run):  # noqa: F811
    flags = ["--signature", "x[N], gain -> y[N]", "--where", "N % 4 == 0", "--aligned"]
    status, out, _ = run(SOURCE, "--kernel=widen_packs", "--reference=numpy:multiply", *flags)
    assert "x: f8e4m3[N], gain: f8e5m2 -> y: f8e5m2[N]" in out
    assert status == 0, out
