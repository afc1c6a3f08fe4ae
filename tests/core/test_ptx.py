"""Kernels that are given as PTX."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.cli import main
from gpuops.compiler import assembling, confinement
from gpuops.core.kernel import inspect_source, sibling, source_of
from tests.helpers import kernel, on_device

FILE = Path(__file__).with_name("saxpy.ptx")
TEXT = FILE.read_text()
RIGHT = [1, 3, 5]


def saxpy(kernel, block=(64,), n=3, device=None):
    x, y = on_device(np.arange(3, dtype="f4"), device), on_device(np.ones(3, "f4"), device)
    kernel((1,), block, (np.float32(2), x, y, np.int32(n)))
    return y.get().tolist()


def test_text_and_bytes_run():
    assert saxpy(gpuops.Kernel.from_ptx(TEXT)) == RIGHT
    assert saxpy(gpuops.Kernel.from_ptx(TEXT.encode() + b"\0\n", "saxpy")) == RIGHT


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin-1", "\r")]
)
def test_a_file_runs_however_it_was_saved(encoding, newline, tmp_path):
    (path := tmp_path / "K.PTX").write_text("// déjà vu\n" + TEXT, encoding, newline=newline)
    assert saxpy(gpuops.Kernel.from_file(path)) == RIGHT
    assert saxpy(gpuops.Kernel.from_ptx(path.read_bytes())) == RIGHT


def test_a_file_that_is_no_text_or_too_large_is_refused(tmp_path):
    (path := tmp_path / "k.ptx").write_text(TEXT, "utf-16-le")
    with pytest.raises(gpuops.CompileError, match="UTF-16 with no byte-order mark"):
        gpuops.Kernel.from_file(path)
    os.truncate(path, 2**25 + 1)
    with pytest.raises(gpuops.CompileError, match="the limit for PTX is 33,554,432"):
        gpuops.Kernel.from_file(path)


def test_a_crash_of_ptxas_is_an_error(monkeypatch):
    monkeypatch.setattr(confinement, "_CHILD", "import os; os.kill(os.getpid(), 11)")
    with pytest.raises(gpuops.CompileError, match="compiler crashed: Segmentation fault"):
        saxpy(gpuops.Kernel.from_ptx(TEXT + "// in no cache"))


def test_ptxas_is_stopped_at_its_time_limit(monkeypatch):
    monkeypatch.setattr(assembling, "CHECKING", assembling.PtxasLimits(1, 1))
    text = TEXT.replace("ret;", "add.u32 a, b, c;\n" * 50_000)
    with pytest.raises(gpuops.CompileError, match=r"more than 1 s.* a missing \.reg line"):
        saxpy(gpuops.Kernel.from_ptx(text))


def test_a_compilers_kernels_are_named_as_in_cuda():
    preamble = "namespace n { __global__ void fill(int* p) { *p = 7; } }\n"
    text = inspect_source(source_of(kernel("int* p", "++*p;", preamble))).ptx
    with pytest.raises(gpuops.UsageError, match=r"name the kernel .*: (n::fill, k|k, n::fill)"):
        gpuops.Kernel.from_ptx(text)
    fill, out = gpuops.Kernel.from_ptx(text, "n::fill"), on_device(np.int32([0]), "cpu")
    for launch in fill, sibling(fill, "k"):
        launch((1,), (1,), (out,))
    assert out.get() == [8]


@pytest.mark.parametrize("block", [(32,), (8, 8)])
def test_the_block_must_be_the_required_one(block):
    with pytest.raises(gpuops.KernelFault, match=r"\.reqntid is \(64, 1, 1\)") as caught:
        saxpy(gpuops.Kernel.from_ptx(TEXT), block)
    assert caught.value.kind == "launch"


def test_with_no_line_information_a_fault_quotes_the_ptx():
    with pytest.raises(gpuops.KernelFault, match=r"at saxpy.ptx:25: ld.global.f32 %u, \[%x\];"):
        saxpy(gpuops.Kernel.from_file(FILE), n=4, device="cpu")


@pytest.mark.parametrize(
    "before_the_load",
    [
        ".loc 2 1 0 // library.py:1:0 @[ my kernel.py:2:9 ]\n",  # Triton 3.6
        ".loc 1 2 9\n.loc 2 1 0, function_name name, inlined_at 1 2 9\n"  # Triton 3.9
        "// begin inline asm\n.loc 2 1 0\n.loc 2 2 0\n",
    ],
)
def test_a_fault_in_tritons_ptx_quotes_its_line_and_its_callers(before_the_load, tmp_path):
    (tmp_path / "my kernel.py").write_text("def k():\n    total(x)\n")
    (tmp_path / "library.py").write_text("load(x)\nnot_this()\n")
    load = "ld.global.f32 %u, [%x];"
    text = TEXT.replace(load, f"{before_the_load}{load}\n// end inline asm")
    text += f'.file 1 "{tmp_path}/my kernel.py"\n.file 2 "{tmp_path}/library.py"\n'
    text = f"// LLVM NVPTX Back-End\n{text}.section .debug_str {{\nname:\n.b8 0\n}}"
    with pytest.raises(gpuops.KernelFault) as caught:
        saxpy(gpuops.Kernel.from_ptx(text), n=4, device="cpu")
    assert "  at library.py:1: load(x)\n  from my kernel.py:2: total(x)\n" in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "device", "error", "message"),
    [
        ("sm_80", "sm_89", "cpu:sm_80", gpuops.DeviceError, "for sm_89, .* an sm_80, cannot run"),
        ("sm_80", "sm_100a", "cpu", gpuops.DeviceError, "for sm_100a, .* an sm_90, cannot run"),
        ("_size 64", "_size 32", "cpu", gpuops.DeviceError, "only 64"),
        (".target", "// .target", "cpu", gpuops.CompileError, "no PTX module"),
        (".entry saxpy", ".func saxpy", "cpu", gpuops.UsageError, "has no .entry"),
        ("%a, %u, %v;\n    st", "%a, %x, %v;\n    st", "cpu", gpuops.CompileError, "ptx:27: fma"),
        (" %block;", " %block, z<999999999>;", "cpu", gpuops.CompileError, "8 s or 1 GiB"),
        ("ret;", "{" * 1024 + "}" * 1024, "cpu", gpuops.CompileError, "deeper than 1,024\n.*:30"),
        ("@%p bra", "@%p\xa0bra", "cpu", gpuops.CompileError, r"U\+00A0\n.*ptx:19: @%p"),
        ("ret;\n}", "re", "cpu", gpuops.CompileError, "cut short.*\n.*ptx:30: re"),
        ("%tid.x", "!0", "cpu", gpuops.DeviceError, "the operand !0 is not supported"),
        ("ret;", "setp.eq.f16x2 %p, %i, %i;", "cpu", gpuops.DeviceError, "this form of its"),
        (".reqntid 64", ".reqntid 0x20", "cpu", gpuops.KernelFault, r"is \(32, 1, 1\)"),
        ("%tid.x", "(1 << 2)", "cpu", gpuops.DeviceError, "(?s)not supported.*ptx:15: mov"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused(old, new, device, error, message):
    with pytest.raises(error, match=message):
        saxpy(gpuops.Kernel.from_ptx(TEXT.replace(old, new)), device=device)


def test_ptx_takes_no_options():
    with pytest.raises(gpuops.UsageError, match="takes no options"):
        gpuops.Kernel.from_file(FILE, options=["-DN=4"])


def test_the_command_checks_a_file_by_a_signature(tmp_path, monkeypatch, capsys):
    def check(file, *flags):
        (reference := tmp_path / "saxpy_reference.py").write_text("f = lambda a, x, y: a * x + y")
        words = file, f"--reference={reference}:f", "--device=cpu:sm_80", "--max-elements=200"
        monkeypatch.setattr(sys, "argv", ["gpuops", "check", *map(str, words), *flags])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    signature = "--signature=a, x: f32[N], y: f32[N] -> y"
    status, out = check(FILE, signature)
    assert (status, "block (64)" in out, "cases on cpu:sm_80" in out) == (0, True, True)
    (wrong := tmp_path / "wrong.ptx").write_text(TEXT.replace("setp.ge", "setp.gt"))
    status, out = check(wrong, signature)
    assert (status, "FAILED out-of-bounds" in out, "wrong.ptx:25" in out) == (1, True, True)
    wrong.write_text(TEXT.replace("u64 x, ", "u64 x "))
    status, out = check(wrong, signature)
    assert (status > 0, "syntax error\n  at wrong.ptx:6" in out) == (True, True)
    status, out = check(FILE)
    assert (status, '--signature "x: f32[N], a -> y: f32[N]"' in out) == (2, True)
    status, out = check(FILE, "--signature=a, x[N], y[N] -> y")
    assert (status, "give one, as in x: f32[N]" in out) == (2, True)
