"""The default tolerance follows the tensor cores that a launch's PTX uses."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.checker.arguments import read_options
from gpuops.checker.conditioning import product_count
from gpuops.checker.reference import Reference
from gpuops.checker.tensor_cores import TensorCore, tensor_cores
from gpuops.emulator.ptx.parser import parse_module
from tests.checker.harness import kinds
from tests.checker.test_command import run  # noqa: F401

SOURCE = Path(__file__).parent / "tensor_core_kernels.cu"
INPUTS = {
    "bf16": ("bfloat16", 16, "unsigned short"),
    "f16": ("float16", 16, "unsigned short"),
    "e4m3": ("float8_e4m3fn", 32, "unsigned char"),
    "tf32": ("float32", 8, "unsigned"),
}
LONG = 65_543
ALIKE, NORMAL = gpuops.uniform(1, 1.5), gpuops.normal()


def macros(inputs, accumulator="f32"):
    _, k, bits = INPUTS[inputs]
    mma = f"m16n8k{k}.row.col.{accumulator}.{inputs}.{inputs}.{accumulator}"
    return [f'-DMMA="{mma}"', f"-DBITS={bits}", *["-DHALF_SUMS"] * (accumulator == "f16")]


def check_gemm(types, device, k, domain, m=2, end=None, name="gemm", gain=1, **options):
    """At one size. The tiles from `end` on are dropped."""
    kernel = gpuops.Kernel.from_file(SOURCE, name, macros(*types.split()))

    def launch(a, b, c):
        (m, k), n = a.shape, len(b)
        sizes = map(np.int32, (m, n, k, min(k, end or k)))
        kernel((-(-m // 16), 1), (32,), (a, b, c, *sizes))

    dtype = INPUTS[types.split()[0]][0]
    options |= {"signature": f"a: {dtype}[{m}, {k}], b: {dtype}[2, {k}] -> c: f32[{m}, 2]"}
    options |= {"domain": domain, "layouts": "aligned", "device": device}
    return gpuops.check(launch, lambda a, b: gain * a @ b.T, **options)


def test_cuts_towards_zero_may_add_up():
    assert kinds(check_gemm("bf16", "cpu:sm_80", 2 * LONG, ALIKE)) == []


def test_a_kernel_beside_one_with_tensor_cores_gets_no_allowance():
    assert not check_gemm("bf16", "cpu", LONG, ALIKE, name="gemm_by_fma", strict=True).ok


@pytest.mark.parametrize(
    ("types", "device", "k", "end"),
    [("bf16", "cpu", LONG, LONG - 7), ("e4m3", "cpu:sm_89", 1024, 992)],
)
def test_a_dropped_tail_still_fails(types, device, k, end):
    assert kinds(check_gemm(types, device, k, NORMAL)) == []
    assert not check_gemm(types, device, k, NORMAL, end=end, strict=True).ok


def test_ada_keeps_13_bits_of_a_float8_sum_and_the_check_says_when_none_is_left():
    assert kinds(check_gemm("e4m3", "cpu:sm_89", 300, ALIKE)) == []
    report = check_gemm("e4m3", "cpu:sm_89", LONG, ALIKE)
    assert kinds(report) == ["loose-limit?"]
    assert "every digit of a sum of 65,543 terms" in str(report)


def test_hopper_gets_no_such_allowance():
    assert kinds(check_gemm("e4m3", "cpu", 1027, ALIKE)) == []
    assert not check_gemm("e4m3", "cpu", 1027, ALIKE, end=1024).ok


def test_many_rows_do_not_make_a_sum_long():
    assert not check_gemm("e4m3", "cpu:sm_89", 32, ALIKE, m=2000, gain=1.03).ok


def test_a_float16_accumulator_fails_even_in_a_short_sum_unless_it_is_declared():
    report = check_gemm("f16 f16", "cpu:sm_80", 32, NORMAL)
    assert kinds(report) == ["accuracy"]
    assert 'float32 accumulators, or declare precision="float16"' in str(report)
    assert not check_gemm("f16 f16", "cpu:sm_80", 32, NORMAL, end=16, precision="float16").ok


@pytest.mark.parametrize(
    ("k", "domain"), [(LONG, gpuops.uniform(0, 1)), (64, gpuops.normal(0, 1e-4))]
)
def test_a_declared_float16_accumulator_may_stagnate_or_underflow(k, domain):
    report = check_gemm("f16 f16", "cpu:sm_80", k, domain, precision="float16")
    assert set(kinds(report)) <= {"loose-limit?"}, report


def test_a_declared_float16_accumulator_may_overflow_before_a_small_scale():
    kernel = gpuops.Kernel.from_file(SOURCE, "gemm", macros("f16", "f16"))

    def launch(a, b, alpha):
        c = gpuops.empty((2, 2), "float32")
        kernel((1,), (32,), (a, b, c, *map(np.int32, (2, 2, 16, 16))))
        return gpuops.asarray(alpha * c.get())

    report = gpuops.check(
        launch,
        lambda a, b, alpha: alpha * (a @ b.T),
        signature="a: f16[2, 16], b: f16[2, 16], alpha: f32 -> f32[2, 2]",
        domain=[gpuops.uniform(90, 99), gpuops.uniform(90, 99), gpuops.uniform(0.1, 0.2)],
        precision="float16",
        device="cpu:sm_80",
    )
    assert report.ok, report


def test_tf32_is_an_assumption():
    report = check_gemm("tf32", "cpu", 35, None)
    assert kinds(report) == ["precision?"]
    assert "multiply in tf32" in str(report)
    assert 'Declare precision="tf32"' in str(report)
    assert kinds(check_gemm("tf32", "cpu", 35, None, precision="tf32")) == []
    report = check_gemm("tf32", "cpu", 35, NORMAL, strict=True)
    assert kinds(report) == ["accuracy"]
    assert 'declare precision="tf32"' in str(report)


def test_tf32_excuses_no_more_than_itself():
    assert not check_gemm("tf32", "cpu", 35, ALIKE, gain=1.01).ok


def test_the_command_takes_tf32(run, tmp_path):  # noqa: F811
    (reference := tmp_path / "mine.py").write_text("def gemm(a, b):\n    return a @ b.T\n")
    flags = [SOURCE, "--kernel=gemm", f"--reference={reference}:gemm", "--aligned", "--block=32"]
    flags += ["--signature=a: f32[M, K], b: f32[N, K] -> c[M, N]", "--grid=1", "--arg=end=K"]
    flags += ["--where=M == 2, N == 2, K == 9", "--domain=1,2", *macros("tf32")]
    _, out, _ = run(*flags, "--precision=tf32")
    assert "0 failures and 0 warnings" in out, out


@pytest.mark.parametrize(
    ("mnemonic", "core", "kept_bits"),
    [
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", ("wmma", "f16", "f32", 16), 23),
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f16.f16", ("wmma", "f16", "f16", 16), 10),
        (
            "wmma.mma.sync.aligned.row.row.m16n16k8.f32.tf32.tf32.f32",
            ("wmma", "tf32", "f32", 8),
            23,
        ),
        ("wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e5m2", ("wgmma", "e4m3", "f32", 32), 13),
        ("wmma.load.c.sync.aligned.row.m16n16k16.f16", None, None),
        ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", None, None),
        ("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64", None, None),
    ],
)
def test_each_family_of_instructions_is_read(mnemonic, core, kept_bits):
    module = parse_module(f".entry k() {{ {mnemonic} x; }}")
    found = tensor_cores(module, module.functions["k"])
    assert found == ({TensorCore(*core)} if core else set())
    assert all(own.rule(90).kept_bits == kept_bits for own in found)


def attention(q, k, v):
    weights = np.exp(q @ k.T)
    return weights @ v / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("inputs", "function", "count"),
    [
        ("a: f16[90, 7], b: f16[7, 3], bias: f16[3]", lambda a, b, bias: a @ b + bias, 7),
        ("a: f16[90, 7], b: i8[7, 3], scale: f16[3]", lambda a, b, scale: a @ b * scale, 7),
        ("a: f16[90, 20, 30], b: f16[20, 30, 3]", np.tensordot, 600),
        ("q: f16[90, 3], k: f16[90, 3], v: f16[90, 3]", attention, 90),
    ],
)
def test_the_products_of_a_result_are_counted(inputs, function, count):
    reference = Reference(function, read_options(signature=f"{inputs} -> f32[90, 3]"))
    assert product_count(reference, reference.sample().inputs, 0, 90) == count
