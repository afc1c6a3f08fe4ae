"""Kernels by name, from files and from CuPy."""

import cupy
import numpy as np
import pytest

import gpuops
from gpuops import Kernel
from gpuops.compiler.options import flushes_subnormals
from gpuops.compiler.program import compile_source
from gpuops.core.kernel import inspect_source, recording, sibling, source_of
from gpuops.core.parameters import Declared, declared_parameters
from gpuops.devices import cuda
from gpuops.numerics.dtypes import BFLOAT16
from tests.emulator.everyday.running import KERNELS
from tests.helpers import kernel, on_device

NAMED = (KERNELS / "named.cu").read_text()


def result(kernel, *values, device=None):
    x = on_device(np.float32(values or [0]), device)
    kernel((1,), (1,), (x,))
    return x.get()[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("unmangled", 1),
        ("plain", 2),
        ("outer::inner::nested", 3),
        ("nested", 3),
        ("hidden", 4),
        ("overloaded(float *)", 5),
        ("outer::constant<float, 2 * 4>", 8),
        ("_ZN5outer8constantIfLi9EEEvPT_", 9),
    ],
)
def test_a_kernel_is_found_by_its_name_in_cpp(name, value):
    found = Kernel(NAMED, name)
    assert (result(found), found.name) == (value, name)
    assert declared_parameters(found) == [Declared(np.dtype("f4"), True, False)]


@pytest.mark.parametrize("name", ["absent", "absent<int>", "constant", "outer::constant<1>"])
def test_a_missing_name_lists_the_kernels(name):
    with pytest.raises(gpuops.CompileError, match=f"no kernel named '{name}'") as caught:
        result(Kernel(NAMED, name))
    listed = str(caught.value).partition("choose from ")[2].partition(" (a template")[0]
    assert set(listed.split(", ")) == {
        *("unmangled", "plain", "outer::inner::nested", "hidden", "outer::constant<...>"),
        *("overloaded(float*)", "overloaded(int*)"),
    }


def test_an_overloaded_name_needs_its_parameters():
    with pytest.raises(gpuops.CompileError, match=r"several kernels.*overloaded\(int\*\)"):
        result(Kernel(NAMED, "overloaded"))


def test_an_error_inside_a_template_is_not_called_a_missing_name():
    with pytest.raises(gpuops.CompileError, match=r"(?s)does not compile.*\*x = N;"):
        result(Kernel(NAMED, "outer::constant<float2, 1>"))


def test_siblings_share_a_module_unless_one_is_an_instance():
    first = Kernel(NAMED, "plain")
    with recording() as bound:
        names = ["plain", "hidden", "outer::constant<float, 7>"]
        assert [result(sibling(first, name)) for name in names] == [2, 4, 7]
    assert [each.name for each in bound] == names
    assert bound[0].module is bound[1].module is not bound[2].module


def test_a_gpu_is_asked_for_the_lowered_name(monkeypatch):
    asked, device = [], cuda.cuda_device(0)
    monkeypatch.setattr(device, "call", lambda function, name, shared: asked.append(name))
    instance = Kernel(NAMED, "outer::constant<float, 9>")
    module = device.load(compile_source(source_of(instance), "sm_90"))
    module.launcher(instance.name, (1, 1, 1), (1, 1, 1), 0)
    assert asked == ["_ZN5outer8constantIfLi9EEEvPT_"]
    assert asked[0].encode() in module.program.cubin


def test_parameters_have_the_compilers_types():
    declared = declared_parameters(Kernel.from_file(KERNELS / "typed.cu"))
    assert [tuple(each) for each in declared] == [
        ("f4", True, True),
        ("f2", True, False),
        (BFLOAT16, True, True),
        ("u1", True, True),
        ("i8", True, True),
        (None, True, True),
        (None, True, False),
        (None, True, False),
        ("u8", False, False),
        ("?", False, False),
        ("f8", False, False),
        ("i2", False, False),
        (None, False, False),
    ]


def test_the_users_macros_disturb_neither_the_headers_nor_the_question():
    text = "#include <algorithm>\n#include <array>\n#include <cmath>\n#include <limits>\n"
    text += "#include <type_traits>\n#define size 3\n__global__ void k(T* x) {}"
    found = Kernel(text, "k", ["-DT=short", "-DN=4", "-DA=1", "-DB=2"])
    assert declared_parameters(found) == [Declared(np.dtype("i2"), True, False)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_files_work_as_editors_save_them(tmp_path, encoding):
    folder = tmp_path / "mes noyaux é"
    (folder / "sub").mkdir(parents=True)
    files = {
        "main.cu": '// déjà\n#include "sub/a.h"\n__global__ void k(float* x) { put(x); } // é',
        "sub/a.h": '#pragma once\n#include "b.h"\n#include "../sub/b.h"',
        "b.h": "#error the one beside a.h comes first",
        "sub/b.h": "#pragma once\n#define V \\\n 7\n"
        "__device__ void put(float* x) { *x = x[1] * V; } // ü",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding, newline="\r\n")
    found = Kernel.from_file(folder / "main.cu")
    assert (found.name, result(found, 0, 2)) == ("k", 14)
    with pytest.raises(gpuops.KernelFault) as caught:
        result(found, device="cpu")
    assert "at b.h:4: __device__ void put(float* x) { *x = x[1] * V; } // ü" in str(caught.value)
    assert "from main.cu:3: __global__ void k(float* x) { put(x); } // é" in str(caught.value)

    (folder / "sub/b.h").write_text("\n\nint a = missing;", encoding)
    with pytest.raises(gpuops.CompileError, match=r"é/sub/b.h\(3\): error: .*missing"):
        Kernel.from_file(folder / "main.cu")


def test_text_may_have_a_byte_order_mark_and_crlf():
    assert result(Kernel("\ufeff" + NAMED.replace("\n", "\r\n"), "plain")) == 2


def test_a_whole_program_gives_its_kernel():
    found = Kernel.from_file(KERNELS / "program.cu")
    assert result(found, 4) == 1006
    assert declared_parameters(found) == [Declared(np.dtype("f4"), True, False)]


def test_a_header_may_hold_host_code_too(tmp_path):
    (tmp_path / "whole.cu").write_text((KERNELS / "program.cu").read_text())
    (tmp_path / "k.cu").write_text(
        '#include "whole.cu"\n__global__ void k(float* x) { *x = half_of(*x) + UNUSED; }'
    )
    assert result(Kernel.from_file(tmp_path / "k.cu", "k"), 6) == 5


def test_an_error_beside_host_code_is_the_only_one_reported(tmp_path):
    text = (KERNELS / "program.cu").read_text()
    (tmp_path / "k.cu").write_text(text.replace("+ OFFSET", "+ typo"))
    with pytest.raises(gpuops.CompileError, match=r'(?s)k.cu\(36\).*"typo".*1 error detected'):
        Kernel.from_file(tmp_path / "k.cu")


def test_host_code_that_a_kernel_needs_gets_advice():
    with pytest.raises(gpuops.CompileError, match="NVRTC compiles only device code"):
        result(kernel("float*", "std::vector<int> v;", "#include <vector>\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NAMED, r"name the kernel to take from .*k.cu: .*plain"),
        ("template <int N> __global__ void only() {}", r"k.cu: only<\.\.\.>$"),
        ("// __global__ void gone() {}", "has no __global__ function"),
        (None, r"^cannot read '.*k.cu': No such file or directory$"),
    ],
    ids=["several", "template", "none", "unreadable"],
)
def test_a_file_without_one_clear_kernel_is_a_usage_error(tmp_path, text, message):
    if text:
        (tmp_path / "k.cu").write_text(text)
    with pytest.raises(gpuops.UsageError, match=message):
        Kernel.from_file(tmp_path / "k.cu")


def test_a_raw_kernel_keeps_its_options_and_gets_cupys_headers_and_flushing():
    code = "#include <cupy/math_constants.h>\n__global__ void k(float* x) { *x *= x[1] + BIAS; }"
    taken = Kernel.from_cupy(cupy.RawKernel(code, "k", ("-DBIAS=1", "--ftz=false")))
    with recording() as bound:
        assert (taken.name, result(taken, 3, 1), result(taken, 1e-40, 1)) == ("k", 6, 0)
    assert flushes_subnormals(bound[0].module.program.source.options)


def test_what_has_no_source_is_refused():
    with pytest.raises(gpuops.UsageError, match="'k' has no source"):
        Kernel.from_cupy(cupy.RawKernel(None, "k"))
    with pytest.raises(gpuops.UsageError, match="RawKernel, not str"):
        Kernel.from_cupy(NAMED)


@pytest.mark.parametrize(
    "options",
    [
        "-DX=-ftz=true",
        "-ftz=true",
        "--ftz true",
        "--ftz=true -ftz=false",
        "-ftz false --ftz=true",
        "--use_fast_math",
        "-use_fast_math",
        "--use_fast_math --ftz=false",
        "--ftz=false --use_fast_math",
    ],
)
def test_flushing_is_read_from_options_as_nvrtc_reads_it(options):
    source = source_of(kernel("float* x", "*x *= x[1];", options=options.split()))
    assert flushes_subnormals(source.options) == (".ftz" in inspect_source(source).ptx)
