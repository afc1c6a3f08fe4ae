"""cpu:sm_80, cpu:sm_89 and cpu:sm_90."""

import json
import re
import sys

import numpy as np
import pytest

import gpuops
from gpuops.cli import main
from gpuops.compiler import assembling
from gpuops.compiler.source import Source
from gpuops.emulator import instructions  # noqa: F401  (fills the table of lowerings)
from gpuops.emulator.codegen.translate import translate
from gpuops.emulator.ptx.parser import parse_module
from gpuops.emulator.ptx.rewriting import rewrite
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from tests.helpers import kernel, on_device

INSTRUCTIONS = """
    fma.rn.bf16x2 r, r, r, r
    cvt.rn.bf16.f32 h, r
    cvt.f32.bf16 r, h
    cvt.rna.tf32.f32 r, r
    mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d, d}, {d}, {d}, {d, d}
    min.xorsign.abs.f32 r, r, r
    cvt.rn.satfinite.e4m3x2.f32 h, r, r
    cvt.rn.f16x2.e5m2x2 r, h
    mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}
    mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {d, d, d, d}, {d, d}, {d}, {d, d, d, d}
    stmatrix.sync.aligned.m8n8.x1.shared.b16 [r], {r}
    add.rn.bf16x2 r, r, r
    setp.lt.bf16 p, h, h
    max.s16x2 r, r, r
    max.relu.s32 r, r, r
    cvt.rn.bf16.s32 h, r
    cvt.rn.tf32.f32 r, r
    red.global.add.noftz.bf16 [d], h
    red.global.add.v2.f32 [d], {r, r}
    fence.acq_rel.cluster
    elect.sync r|p, -1
    griddepcontrol.wait
    cvt.rn.satfinite.tf32.f32 r, r
    ld.global.v4.b64 {d, d, d, d}, [d]
    st.global.v8.b32 [d], {r, r, r, r, r, r, r, r}
    max.f32 r, r, r, r
    add.rn.f32x2 d, d, d
    add.rn.f32.f16 r, h, r
    redux.sync.min.f32 r, r, -1
""".strip().split("\n")


def module_of(lines, target):
    registers = ".reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 d;"
    body = "".join(f"\n{line};" for line in lines)
    return f".version 8.8 .target {target} .address_size 64 .entry k() {{ {registers} {body} }}"


def is_translated(line, target):
    try:
        translate(rewrite(parse_module(module_of([line], target))), "k")
    except UnsupportedPtx:
        return False
    return True


@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_90"])
def test_a_target_runs_what_ptxas_takes_for_it(target, monkeypatch):
    monkeypatch.setattr(assembling, "_SHOWN_ERRORS", 1000)
    with pytest.raises(gpuops.CompileError) as caught:
        assembling.require_legal(Source(module_of(INSTRUCTIONS, target)), target)
    numbers = {int(number) for number in re.findall(r"kernel.cu:(\d+):", str(caught.value))}
    taken = [line for number, line in enumerate(INSTRUCTIONS, 2) if number not in numbers]
    assert [line for line in INSTRUCTIONS if is_translated(line, target)] == taken


def test_an_instruction_that_the_target_lacks_is_refused_at_its_line():
    add = kernel("int* p", 'asm("add.s16x2 %0, %0, %0;" : "+r"(*p));')
    add((1,), (1,), (word := on_device(np.int32([0x10002]), "cpu"),))
    assert word.get() == [0x20004]
    message = "`add.s16x2` needs sm_90 or newer, and the target is sm_89\n  at kernel.cu:2: asm"
    with pytest.raises(gpuops.DeviceError, match=message):
        add((1,), (1,), (on_device(np.int32([0]), "cpu:sm_89"),))


@pytest.mark.parametrize(
    ("device", "architecture", "shared_kib"),
    [("cpu:sm_80", 800, 163), ("cpu:sm_89", 890, 99), ("cpu:sm_90", 900, 227), ("cpu", 900, 227)],
)
def test_each_has_its_ptx_and_its_shared_memory(device, architecture, shared_kib):
    tell, out = kernel("int* p", "*p = __CUDA_ARCH__;"), on_device(np.int32([0]), device)
    tell((1,), (1,), (out,), shared_mem=shared_kib << 10)
    assert out.get() == [architecture]
    with pytest.raises(gpuops.KernelFault, match=f"the limit is {shared_kib << 10:,}"):
        tell((1,), (1,), (out,), shared_mem=(shared_kib << 10) + 1)


def test_doctor_names_the_target_of_the_environment(monkeypatch, capsys):
    monkeypatch.setenv("GPUOPS_DEVICE", "cpu:sm_89")
    monkeypatch.setattr(sys, "argv", ["gpuops", "doctor"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code
    assert "cpu:sm_89 (compute_89 PTX run on the host, no GPU)" in capsys.readouterr().out


def test_pytest_and_its_report_name_the_target(pytester):
    pytester.makepyfile(
        """import gpuops
        def test_it(gpuops_device):
            assert gpuops_device.capability == 80
            assert gpuops.Tensor((), "int8").device.name == "cpu:sm_80"
        """.replace("\n        ", "\n")
    )
    result = pytester.runpytest_subprocess("--gpuops-device=cpu:sm_80", "--gpuops-json=out.json")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*ran on cpu:sm_80 (compute_80 PTX*"])
    assert "cpu:sm_80" in json.dumps(json.loads((pytester.path / "out.json").read_text()))
