"""Files that were written for nvcc give their kernels, and each computes what it would there."""

import logging

import numpy as np
import pytest

import gpuops
from gpuops import Kernel
from gpuops.compiler import program
from gpuops.compiler.pruning import attempt, macros
from gpuops.core.kernel import inspect_source, sibling, source_of
from gpuops.core.parameters import Declared, declared_parameters
from gpuops.numerics.dtypes import BFLOAT16
from tests.helpers import on_device

HOST = "#include <vector>\nint main() { std::vector<int> v; }\n"


def storing(value):
    return f"\n__global__ void k(float* p) {{ *p = {value}; }}\n"


def result(text, name="k", options=()):
    found = text if isinstance(text, Kernel) else Kernel(text, name, options)
    x = on_device(np.float32([0]))
    found((1,), (1,), (x,))
    return x.get()[0]


def failure(text, name="k", kind=gpuops.CompileError):
    with pytest.raises(kind) as caught:
        result(text, name)
    return str(caught.value)


SEVENS = {
    "instance of a host template with a device function's name": """
namespace lib { __device__ float total(float v) { return v; } }
__global__ void k(float* p) { *p = lib::total(7); }
template <class T> void total(T* p) { k<<<1, 1>>>((float*)p); }
template void total<float>(float* p);""",
    "host global computed from another": "int width = 640;\nint tiles = width / 32;\n"
    "__global__ void k(float* p) { int tiles = 7; *p = tiles; }",
    "wrapper with the kernel's name": "#include <torch/extension.h>\nnamespace ops {"
    + storing(7)
    + "}\n#define START(p) ops::k<<<1, 1>>>(p)\nvoid k(torch::Tensor t) { START(t.data()); }",
    "prototype with FILE": '#include <stdio.h>\nextern "C" { int dump(FILE* to); }' + storing(7),
    "GNU spellings": "struct P { __extension__ union { float f; int i; }; };\n"
    '__global__ void k(float* p) { __asm__ __volatile__(""); ((P*)p)->f = 7; }',
    "C header": 'extern "C" {\n#include <math.h>\n}' + storing("sqrt(49)"),
    "system headers": "#include <strings.h>\n#include <optional>\n#include <nvtx3/nvToolsExt.h>"
    + storing(7),
    "unused libraries": "#include <mma.h>\n#include <curand_kernel.h>\n#include <thrust/sort.h>\n"
    "using namespace nvcuda::wmma;\n__global__ void other() { mma_sync(); curandState s; }"
    + storing(7),
    "half behind cuBLAS": "#include <cublas_v2.h>"
    + storing("__nv_bfloat16(3.f) + __nv_bfloat16(4.f)"),
    "libcu++": "#include <numeric>" + storing("std::gcd(21, 14)"),
    "constant maximum of a list": "#include <algorithm>\nconstexpr int N = std::max({1, 7});"
    + storing("N"),
    "dependent launch": storing("(cudaGridDependencySynchronize(), 7)"),
    "macro of a missing header": "#include <torch/library.h>\nREGISTER(a, b)\n"
    "__device__ float f() { return 7; }\nTORCH_LIBRARY(x, m) { m.def(); }" + storing("f()"),
    "host members": """#include <string>
struct S {
    S(const std::string& name) : v{1} {}
    __device__ S() : v{7} {}
    void load() { std::string s; }
    __host__ void save() {}
    float v;
};"""
    + storing("S().v"),
    "one macro makes a kernel and its launcher": """#define BOTH(name, n) \\
    __global__ void name(float* p) { _Pragma("unroll") for (int i = 0; i < n; ++i) *p += 1; } \\
    void run_##name(float* p) { name<<<1, 1>>>(p); }
BOTH(j, 2)
BOTH(k, 7)""",
    "default for a standard macro": """#include <climits>
#ifndef CHAR_BIT
#define CHAR_BIT 2
#endif
#define BOTH __global__ void k(float* p) { *p = CHAR_BIT - 1; } void run() { k<<<1, 1>>>(0); }
BOTH""",
    "braces split over branches": HOST
    + "#if VERSION > 2\n__device__ float f(int) {\n#else\n__device__ float f() {\n#endif\n"
    "return 7; }" + storing("f()"),
    "overload": HOST + "__device__ float f(double) { return 1; }\nfloat f(int) { return 7; }\n"
    "float f(std::vector<int> v) { return 2; }" + storing("f(1)"),
    "specialisation": HOST
    + "template <class T, bool B = sizeof(T) < 9> struct V { static const int v = 1; };\n"
    "template <class T> struct V<T*, true> { static const int v = 7; };" + storing("V<int*>::v"),
    "library's template": HOST
    + "#include <limits>\nstruct A {};\ntemplate <> struct std::numeric_limits<A> {\n"
    "static const int is_specialized = 7; };" + storing("std::numeric_limits<A>::is_specialized"),
    "operator through a conversion": HOST
    + "struct W { __device__ W(float2) {} };\n__device__ float operator+(W, W) { return 7; }"
    + storing("float2() + float2()"),
    "pasted name": HOST
    + "__device__ float exp2(int) { return 7; }\n#define CALL(f, ...) f##2(__VA_ARGS__)"
    + storing("CALL(exp, 1)"),
    "initialisers": HOST
    + "enum { A = 3, B };\nconst int C = 1, D = B;\n__device__ float t[] = {A, D};\n"
    "__constant__ const float* at = t;" + storing("at[0] + at[1]"),
    "condition on the toolkit's macro": HOST
    + "#include <cfloat>\n#if FLT_MANT_DIG == 24\n__device__ float exp2(int) { return 7; }\n#endif"
    + storing("exp2(1)"),
}


@pytest.mark.parametrize("case", SEVENS)
def test_the_kernel_computes_what_it_would_under_nvcc(case, caplog):
    assert result(SEVENS[case]) == 7
    assert not caplog.records


@pytest.mark.parametrize(
    "broken",
    [
        "__device__ float f(int) { return typo; }",
        "float f(int) { return typo; }",
        "__device__ float f(typo) { return 2; }",
        "template <> __device__ float f<int>(int) { return typo; }",
        "template <> __device__ float f<typo>(int) { return 2; }",
        "namespace in { const auto f = typo; }",
    ],
)
def test_what_does_not_compile_never_gives_way_to_a_namesake(broken):
    text = f"{HOST}template <class T> __device__ float f(T) {{ return 1; }}\n{broken}\n"
    message = failure(f"{text}namespace in {{{storing('f(1)')}}}")
    assert message.split("\n")[1] == 'kernel.cu(4): error: identifier "typo" is undefined'


def test_overloads_from_a_library_that_is_missing_are_not_passed_over():
    assert "kernel.cu(3): error" in failure(f"{HOST}using lib::exp;{storing('exp(1.f)')}")


def test_a_type_that_does_not_compile_is_reported_before_its_use():
    message = failure(f"{HOST}struct V {{ typo x; }};\n__global__ void k(V* p) {{\np[1].x = 1; }}")
    assert '(3): error: identifier "typo"' in message.split("\n")[1]


def test_the_types_behind_a_dropped_header_are_read_as_parameters():
    found = Kernel("#include <cublas_v2.h>\n__global__ void k(const __nv_bfloat16*) {}", "k")
    assert declared_parameters(found) == [Declared(BFLOAT16, True, True)]


def test_host_code_that_the_kernel_calls_is_reported_at_its_line():
    message = failure(f'{HOST}float f() {{\nfprintf(0, ""); return 1; }}{storing("f()")}')
    assert 'kernel.cu(4): error: identifier "fprintf"' in message


def test_a_fault_has_the_users_line(tmp_path):
    text = f"{HOST}#if 0\n/*\n*/\n#endif\n#define M(a) \\\n void a() {{}}\nM(\nf)"
    (tmp_path / "k.cu").write_text(text + storing("p[9]"))
    with pytest.raises(gpuops.KernelFault, match=r"k.cu:11: __global__ void k"):
        Kernel.from_file(tmp_path / "k.cu")((1,), (1,), (on_device(np.float32([0]), "cpu"),))


@pytest.mark.parametrize(("name", "dtype"), [("at::Half", "f2"), ("c10::BFloat16", BFLOAT16)])
def test_pytorchs_scalars_round_as_there(name, dtype):
    text = """#include <torch/extension.h>
    template <class T> __global__ void k(T* p) {
        CUDA_KERNEL_LOOP(i, 1) {
            at::acc_type<T, true> wide = p[0];
            p[2] = (p[0] + p[1]) - p[0];
            p[3] = wide + p[1] - p[0];
            p[4] = p[0] > 0 && p[1] < p[0] ? std::numeric_limits<T>::lowest() : T(0);
            gpuAtomicAdd(p + 5, 2 * p[1]);
        }
    }"""
    found, x = Kernel(text, f"k<{name}>"), on_device(np.array([4096, 1, 9, 9, 9, 9], dtype))
    found((1,), (1,), (x,))
    lowest = -65504 if dtype == "f2" else -(2.0**128) * (1 - 2**-8)
    assert x.get().astype("f8").tolist() == [4096, 1, 0, 1, lowest, 11]
    assert declared_parameters(found) == [Declared(np.dtype(dtype), True, False)]


def test_an_unknown_header_draws_a_warning_from_the_cache_too(caplog):
    text = '#include "tuning.h"\n#ifndef N\n#define N 7\n#endif' + storing("N")
    for _ in range(2):
        program._warn_once.cache_clear()
        assert result(text) == 7
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * 2
    assert "kernel.cu:1: tuning.h is not found" in caplog.text


def test_a_failure_shows_five_errors_and_the_headers_left_out():
    body = "".join(f"*p = absent{n};\n" for n in range(60))
    message = failure(f"#include <cudnn.h>\n__global__ void k(float* p) {{\n{body}}}")
    assert ("absent4" in message, "absent5" in message) == (True, False)
    assert "60 errors detected" in message
    assert "were left out: cudnn.h" in message
    assert message.count("\n") < 30


MIXED = f"""{HOST}#define MAKE(n) __global__ void made_##n(float* p) {{ *p = n; }}
MAKE(1) MAKE(2)
namespace in {{ __global__ void __launch_bounds__(32) broken(float* p) {{ *p = typo; }} }}
template <class T, int N> __global__ void fixed(T* p) {{ *p = N; }}
template __global__ void fixed<float, 3>(float*);
template <int N> __global__ void open(float* p) {{}}
#ifdef NEVER
__global__ void absent() {{}}
#endif"""


def test_kernels_are_listed_and_run_beside_one_that_does_not_compile():
    unnamed = Kernel(MIXED, "")
    names = inspect_source(source_of(unnamed)).kernels()
    assert names == ["made_1", "made_2", "in::broken", "fixed<float, 3>", "open<...>"]
    runs = ["made_1", "made_2", "fixed<float, 3>", "fixed"]
    assert [result(sibling(unnamed, name)) for name in runs] == [1, 2, 3, 3]
    assert '"typo" is undefined' in failure(MIXED, "broken")
    assert "choose from made_1, made_2, in::broken" in failure(MIXED, "made_3")


DOUBLING = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40)) + "M40"


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("namespace a {" * 101 + "}" * 101, "namespaces and classes nest over 100"),
        ("#if 1\n" * 101 + "#endif\n" * 101, "#if lines nest over 100"),
        ("#define F(x) x\n" + "F(" * 102 + ")" * 102, "macro calls nest over 100"),
        (DOUBLING, "over 20,000 tokens"),
        ("__device__ void operator+(float2, float2) { typo; }", "after 1 compiles"),
    ],
    ids=["scopes", "conditionals", "calls", "tokens", "compiles"],
)
def test_each_limit_is_named(text, limit, monkeypatch):
    monkeypatch.setattr(macros, "MAX_TOKENS", 20_000)
    monkeypatch.setattr(attempt, "MAX_COMPILES", 1)
    assert limit in failure(HOST + text + storing(1))
