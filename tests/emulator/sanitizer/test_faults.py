"""A bad kernel gives a KernelFault that says where, and Python lives on. Always on the CPU."""

import numpy as np
import pytest

import gpuops
from tests.helpers import kernel, on_device


def run(body, threads=8, blocks=1, preamble="", **launch):
    """`x` and `y` hold 16 ints, `t` is the thread and `n` is 16."""
    x, y = (on_device(np.arange(16, dtype=np.int32), "cpu") for _ in range(2))
    probe = kernel("int* x, int* y, int n", f"int t = threadIdx.x;\n{body}", preamble)
    probe((blocks,), (threads,), (x, y, np.int32(16)), **launch)
    return y.get()


def fault(body, **options):
    with pytest.raises(gpuops.KernelFault) as caught:
        run(body, **options)
    return str(caught.value)


def test_a_fault_names_the_thread_the_argument_the_offset_and_the_line():
    assert fault("y[blockIdx.x * 5 + t] = 1;", threads=5, blocks=4).splitlines() == [
        "out-of-bounds write in kernel 'k', thread (1, 0, 0) of block (3, 0, 0)",
        "  4 bytes at byte offset 64 of argument 1, which spans 64 bytes",
        "  at kernel.cu:3: y[blockIdx.x * 5 + t] = 1;",
        "  hint: check the index against the size before the access",
    ]


@pytest.mark.parametrize(
    ("body", "problem", "detail"),
    [
        ("y[t] = x[t - 1];", "out-of-bounds read", "byte offset -4 of argument 0"),
        ("y[t] = x[1LL << 36];", "out-of-bounds read", "of argument 0"),
        ("y[t] = x[1LL << 60];", "out-of-bounds read", "no live allocation"),
        ("y[t] = *(int*)(long long)x[0];", "out-of-bounds read", "a null pointer"),
        ("*(int*)(long long)(-4 * x[1]) = 1;", "out-of-bounds write", "no live allocation"),
        ("y[t] = *(int*)((char*)x + 2);", "misaligned read", "2 modulo 4"),
        ("*(int4*)(y + 1) = *(int4*)x;", "misaligned write", "4 modulo 16"),
        ("*(int4*)(y + 14) = *(int4*)x;", "out-of-bounds write", "16 bytes at byte offset 56"),
        ("atomicAdd(y + n, 1);", "out-of-bounds write", "byte offset 64"),
        (
            "__shared__ int tile[7], next[8]; next[t] = 1; tile[t] = t; __syncthreads();"
            "y[t] = tile[6 - t] + next[7 - t];",
            "out-of-bounds write",
            "byte offset 28 of the shared variable 'tile', which spans 28 bytes",
        ),
        ("extern __shared__ int s[]; s[t] = t;", "out-of-bounds write", "which spans 0 bytes"),
        (
            "int own[4]; for (int i = 0; i < 4; ++i) own[i] = x[i]; y[t] = own[x[t]];",
            "out-of-bounds read",
            "byte offset 16 of the thread's local memory",
        ),
        (
            '__shared__ int s; asm volatile("ld.global.u32 %0, [%1];" : "=r"(y[0]) : "l"(&s));',
            "illegal read",
            "not global memory",
        ),
        ("assert(t < 5);", "failed assertion", "thread (5, 0, 0)"),
        ("if (t == 2) __trap();", "trap", "thread (2, 0, 0)"),
        ("y[t] = __shfl_sync(0xf, t, 0);", "warp operation whose mask", "thread (4, 0, 0)"),
        ("if (t == x[3]) __syncthreads(); else __syncwarp();", "deadlock", "never reaches it"),
        ('asm volatile("bar.sync 1, 64;");', "deadlock", "never reach this barrier"),
    ],
)
def test_faults(body, problem, detail):
    message = fault(body)
    assert message.startswith(problem)
    assert detail in message
    assert f"kernel.cu:3: {body}" in message
    assert run("y[t] = 7;")[:9].tolist() == [7] * 8 + [8]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y[t] = x[t - 1];", "out-of-bounds"),
        ("y[t] = *(int*)((char*)x + 2);", "misaligned"),
        ("assert(t < 5);", "assertion"),
        ("if (t == 2) __trap();", "fault"),
        ("y[t] = __shfl_sync(0xf, t, 0);", "warp-mask"),
        ('asm volatile("bar.sync 1, 64;");', "barrier"),
        ("__shared__ volatile int s[12289]; s[t] = 1;", "launch"),
    ],
)
def test_a_fault_has_a_kind_and_a_cause_that_outlasts_the_launch_size(body, kind):
    errors = []
    for threads in (8, 9):
        with pytest.raises(gpuops.KernelFault) as caught:
            run(body, threads=threads)
        errors.append(caught.value)
    assert {(each.kind, each.cause) for each in errors} == {(kind, errors[0].cause)}
    assert errors[0].cause is not None


def test_constant_memory_is_bounded_and_read_only():
    preamble = "__constant__ int table[4] = {1}; __device__ int* volatile pointer;"
    assert "the const variable 'table'" in fault("y[t] = table[t];", preamble=preamble)
    assert "read-only" in fault("pointer = table; *pointer = 1;", preamble=preamble)


@pytest.mark.parametrize("inlining", ["__forceinline__", "__noinline__"])
def test_a_fault_in_a_header_shows_each_caller(tmp_path, inlining):
    header = tmp_path / "my hélpers.cuh"
    header.write_text(f"\n__device__ {inlining} void put(int* p) {{ p[99] = 1; }}\n")
    assert fault("put(y);", preamble=f'#include "{header}"\n').splitlines()[2:-1] == [
        f"  at my hélpers.cuh:2: __device__ {inlining} void put(int* p) {{ p[99] = 1; }}",
        "  from kernel.cu:4: put(y);",
    ]


def test_a_pointer_to_freed_memory_faults():
    tensor = on_device(np.zeros(4, np.int32), "cpu")
    address = tensor.address
    del tensor
    assert "no live allocation" in fault(f"*(int*){address}ULL = 1;")


def test_an_endless_loop_stops_at_a_limit_that_can_be_raised(monkeypatch):
    body = "for (volatile int i = 0; i < 1000; ++i) { y[t] = i; __syncthreads(); }"
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "7000")  # for all 8 threads of a block together
    assert fault(body).startswith("endless loop (GPUOPS_LOOP_LIMIT")
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "9000")
    assert run(body, blocks=3)[0] == 999
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "lots")
    with pytest.raises(gpuops.UsageError, match="GPUOPS_LOOP_LIMIT must be"):
        run(body)


@pytest.mark.parametrize("stop", ["__trap()", "assert(0)", 'asm volatile("exit;")'])
def test_code_after_a_stop_is_harmless(stop):
    assert run(f"if (x[0] < 0) {{ {stop}; y[1] = x[t]; }} y[t] = 5;")[:8].tolist() == [5] * 8


def test_a_wait_for_a_write_that_never_comes_is_an_endless_loop(monkeypatch):
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "1000")
    assert fault("while (*(volatile int*)x == 0);").startswith("endless loop")


def test_shared_memory_is_limited_as_on_a_gpu():
    assert "limit is 232,448" in fault("y[t] = 1;", shared_mem=232_449)
    assert "static shared" in fault("__shared__ volatile int s[12289]; s[t] = 1;")


def test_a_shuffle_from_a_lane_that_takes_no_part_gives_nan():
    values = run("if (t < 4) y[t] = __shfl_down_sync(0xf, t, 1);")
    assert values[:3].tolist() == [1, 2, 3]
    assert np.isnan(values.view(np.float32)[3])


@pytest.mark.parametrize(
    ("body", "preamble", "named"),
    [
        ('asm volatile("pmevent 1;");', "", "the instruction pmevent"),
        ('asm("prmt.b32.f4e %0, %1, %1, %1;" : "=r"(y[0]) : "r"(t));', "", "the modifier .f4e"),
        ("y[t] = clock();", "", "the operand %clock"),
        ("y[t] = *(int*)malloc(4);", "", "calls to malloc"),
        (
            "y[t] = f(t);",
            "__device__ int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }",
            "recursive",
        ),
    ],
)
def test_what_cannot_run_is_refused_by_name_and_not_called_a_fault(body, preamble, named):
    with pytest.raises(gpuops.DeviceError, match="the CPU device cannot run kernel 'k'") as caught:
        run(body, preamble=preamble)
    assert named in str(caught.value)
    assert f"kernel.cu:3: {body}" in str(caught.value)
