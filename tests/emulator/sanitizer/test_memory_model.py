"""Flags, scopes and volatile data. Each kernel is right, and races once one piece is changed."""

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import Schedule, launching, sanitizing
from tests.emulator.sanitizer.sanitized import finding, run

PREAMBLE = """#define LOAD(how, at) [&] { int v; \\
    asm volatile("ld." how ".s32 %0, [%1];" : "=r"(v) : "l"(at) : "memory"); return v; }()
#define STORE(how, at, v) asm volatile("st." how ".s32 [%0], %1;" :: "l"(at), "r"(v) : "memory")
#define VOLATILE(at) (*(volatile int*)(at))
"""
WAIT = "while (!atomicAdd(z + {}, 0));"


def message(send, receive, receiver="b == 1 && t == 0", blocks=2):
    """Thread 0 passes z[9] to another, which puts it in y[0]."""
    return f"if (!i) {{ z[9] = n; {send} }}\nif ({receiver}) {{ {receive} }}", blocks


SEND = "__threadfence(); atomicExch(z, 1);"
RECEIVE = WAIT.format(0) + " __threadfence( ); y[0] = z[9];"
RELEASE = 'STORE("release.gpu", z, 1);'
ACQUIRE = 'while (!LOAD("acquire.gpu", z)); y[0] = z[9];'
RELAY = (
    f"if (!i) {{ z[9] = n; {SEND} }}"
    f"if (b == 1 && !t) {{ {WAIT.format(0)} __threadfence( ); atomicExch(z + 1, 1); }}"
    f"if (b == 2 && !t) {{ {WAIT.format(1)} __threadfence(); y[0] = z[9]; }}"
)
SEQUENCE = (
    f"if (!i) {{ z[9] = n; {SEND} }} if (b == 1 && !t) {{ {WAIT.format(0)} atomicAdd(z, 1); }}"
    "if (b == 2 && !t) { while (atomicAdd(z, 0) != 2); __threadfence(); y[0] = z[9]; }"
)
BLOCK_SUM = """volatile int* v = s; int total = 0;
    for (int pass = 1; pass < 3; ++pass) {
        __syncthreads( ); v[t] = pass * x[t]; __syncthreads();
        for (int w = blockDim.x / 2; w; w /= 2) {
            if (t < w) v[t] = v[t] + v[t + w];
            __syncthreads();
        }
        total += v[0];
    }
    y[t] = total;"""
# As in the CUDA programming guide, the last block writes its total over the first partial sum.
LAST_BLOCK = """volatile int* v = y;
    if (!t) { v[b] = x[b]; __threadfence(); s[0] = atomicInc((unsigned*)z, 9) == gridDim.x - 1; }
    __syncthreads();
    if (s[0]) {
        if (t < 3) s[1 + t] = v[t];
        __syncthreads();
        if (!t) { v[0] = s[1] + s[2] + s[3]; *z = 0; }
    }"""

# The body, its blocks, y[0], and a change that makes it race.
PAIRS = {
    "a release is for its own address": (
        *message(SEND, "atomicExch(z + 1, 1);" + RECEIVE),
        *(40, WAIT.format(0), WAIT.format(1)),
    ),
    "and for its own thread": (
        f"if (!i) {{ z[9] = n; {SEND} }} if (b && !t) {{ {WAIT.format(0)} __threadfence(); }}"
        "__syncthreads(); if (b && t == 33) y[0] = z[9];",
        *(2, 40, "__syncthreads();", ""),
    ),
    "and for what came before it": (*message(SEND, RECEIVE), 40, SEND, SEND + "z[9] = 41;"),
    "the fence comes before the flag": (
        *message(SEND, RECEIVE),
        *(40, SEND, "atomicExch(z, 1); __threadfence();"),
    ),
    "a plain read needs an acquire": (*message(SEND, RECEIVE), 40, "__threadfence( );", ""),
    "which comes after the flag": (
        *message(SEND, RECEIVE),
        *(40, RECEIVE, "__threadfence();" + WAIT.format(0) + "y[0] = z[9];"),
    ),
    "and reaches the sender": (*message(SEND, RECEIVE), 40, "fence( )", "fence_block()"),
    "a read past L1 needs none": (
        *message(SEND, WAIT.format(0) + "y[0] = __ldcg(z + 9);"),
        *(40, "__ldcg", "__ldca"),
    ),
    "an unused result shows nothing": (*message(SEND, RECEIVE), 40, "while (!", "(void)("),
    "a relaxed load does not acquire": (*message(RELEASE, ACQUIRE), 40, "acquire", "relaxed"),
    "the scope of a release": (*message(RELEASE, ACQUIRE), 40, "release.gpu", "release.cta"),
    "the scope of an acquire": (*message(RELEASE, ACQUIRE), 40, "acquire.gpu", "acquire.cta"),
    "block scope serves within a block": (
        *message(RELEASE.replace("gpu", "cta"), ACQUIRE.replace("gpu", "cta"), "i == 33"),
        *(40, "i == 33", "i == 64"),
    ),
    "a release serves no later flag": (
        *message(RELEASE, ACQUIRE),
        *(40, RELEASE, 'STORE("release.gpu", z + 1, 1); STORE("relaxed.gpu", z, 1);'),
    ),
    "order passes from flag to flag": (RELAY, 3, 40, "__threadfence( );", ""),
    "an update carries a release on, and a store does not": (
        *(SEQUENCE, 3, 40, "atomicAdd(z, 1)", 'STORE("relaxed.gpu", z, 2)'),
    ),
    "other threads' fences count after a barrier": (
        "z[1 + i] = x[i]; __threadfence(); __syncthreads(); if (!t) s[0] = atomicAdd(z, 1);"
        "__syncthreads(); if (s[0] == 1) { __threadfence( ); y[t] = z[64 - t]; }",
        *(2, 64, "__threadfence();", "if (t) ; else __threadfence();"),
    ),
    "a shuffle passes on what a lane has seen": (
        *message(
            SEND,
            f"if (!t) {{ {WAIT.format(0)} }} int v = __shfl_sync(ALL, t, 0);"
            "if (t == 5) y[v] = __ldcg(z + 9);",
            "b == 1",
        ),
        *(40, "t == 5) y[v]", "t == 37) y[v - 32]"),
    ),
    "atomics of block scope": ("atomicAdd(z, 1); y[i] = 1;", 2, 1, "atomicAdd", "atomicAdd_block"),
    "a volatile store is no atomic": (
        "if (!i) atomicExch(z, 1); if (i == 64) atomicExch(z, 2); y[i] = 1;",
        *(2, 1, "atomicExch(z, 2)", "*(volatile int*)z = 2"),
    ),
    "volatile data in shared memory": (BLOCK_SUM, 1, 3 * 2080, "__syncthreads( );", ""),
    "volatile data in global memory": (LAST_BLOCK, 3, 6, "__threadfence();", ""),
    "volatile data beside a volatile flag": (
        "volatile int* v = z; if (!i) { v[9] = n; __threadfence(); v[0] = 1; }"
        "if (i == 64) { while (v[0] < n - 39); y[0] = v[9]; }",
        *(2, 40, "__threadfence();", ""),
    ),
    "a thread that ignores the lock": (
        "if (!lane) { if (t < n) while (atomicCAS(z, 0, 1)); __threadfence(); y[0] = t + 1;"
        "__threadfence(); atomicExch(z, 0); }",
        *(1, 33, "t < n", "t < n - 20"),
    ),
    "a lock that a volatile store opens": (
        "if (!lane) { while (atomicCAS(z, 0, 1)); __threadfence(); y[0] = ++z[1];"
        "__threadfence( ); *(volatile int*)z = 0; }",
        *(2, 4, "__threadfence( );", ""),
    ),
    "a load of other data is no peek": (
        "if (z[1 + i] < x[i]) atomicMax(x, 0); z[1 + i] = 999; y[i] = 1;",
        *(2, 1, "if (z[1 + i] < x[i])", "if (z[i] < x[i]) y[128 + i] = 7;"),
    ),
    "nor is a load before an unlock": (
        "if (!t) { while (atomicCAS(z, 0, 1)); __threadfence( ); if (z[1] < n) y[0] = ++z[1];"
        "__threadfence(); atomicExch(z, 0); }",
        *(2, 2, "__threadfence( );", ""),
    ),
    "a loop with a barrier does not poll shared memory": (
        "for (;;) { if (!t) VOLATILE(s) = atomicAdd(z, 1); __syncthreads();"
        "int tile = VOLATILE(s); __syncthreads( ); if (tile > 2) break; y[tile * 64 + t] = n; }",
        *(1, 40, "__syncthreads( );", ""),
    ),
    "a residual is no flag": (
        "volatile float* v = (float*)z; float e = x[t];"
        "do { v[t] = e; __syncthreads(); e = 0.5f * v[63 - t]; }"
        "while (__syncthreads_or(e > 1)); y[t] = n + e * 1024;",
        *(1, 56, "__syncthreads();", ""),
    ),
}

# Ways to wait until block 0 has set z[0] to n.
WAITS = {
    "across barriers": "int v = 0; while (__syncthreads_and(v != n)) if (!t) v = VOLATILE(z);",
    "in one warp": "if (t < 32) while (__any_sync(ALL, VOLATILE(z) != n)); __syncthreads();",
    "through shared memory": (
        "do { __syncwarp(); if (!lane) s[t / 32] = VOLATILE(z); __syncwarp(); }"
        "while (s[t / 32] != n);"
    ),
    "through a branch": (
        "for (int left = 2; left;) if (VOLATILE(z) == n) { y[64 + t] = left; --left; }"
    ),
    "from a read on another line": (
        "int v = VOLATILE(z);\nwhile (__any_sync(ALL, !v)) if (!v) v = VOLATILE(z); y[64 + t] = v;"
    ),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_spin_gives_way_and_sees_the_release(wait):
    body = "if (!i) { z[9] = n; __threadfence( ); __stcg(z, n); }\n"
    body += f"if (b) {{ {wait} __threadfence(); y[t] = z[9]; }}"
    with launching(schedule=Schedule(blocks="reversed")):
        assert run(body, blocks=2, preamble=PREAMBLE)[0] == 40
    no_release = body.replace("__threadfence( );", "")
    assert finding(no_release, blocks=2, preamble=PREAMBLE).kind == "race"


@pytest.mark.parametrize("test", ["& 8) { y[1] = 1;", "== n) {"])
def test_a_flag_may_be_tried_once(test):
    receive = f"if (VOLATILE(z) {test} __threadfence(); y[0] = z[9]; }}"
    body, blocks = message("__threadfence(); VOLATILE(z) = n;", receive)
    assert run(body, blocks=blocks, preamble=PREAMBLE)[0] == 40


def test_fences_count_towards_the_loop_limit(monkeypatch):
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "5000")
    body = "s[0] = 0; while (atomicAdd(s, 1) < 1000) { __threadfence(); } y[0] = n;"
    assert run(body.replace("__threadfence();", ""), threads=1)[0] == 40
    assert finding(body, threads=1).kind == "endless"


def test_stores_to_a_flag_may_meet_before_it_is_polled():
    peterson = """if (!t) {
        VOLATILE(z + b) = 1; VOLATILE(z + 2) = 1 - b; __threadfence();
        while (VOLATILE(z + 1 - b) && VOLATILE(z + 2) == 1 - b);
        __threadfence(); y[0] = ++z[9]; __threadfence(); VOLATILE(z + b) = 0;
    }"""
    assert run(peterson, blocks=2, preamble=PREAMBLE)[0] == 2


def test_a_block_may_poll_what_another_of_its_cluster_stores():
    source = """extern "C" __global__ void __cluster_dims__(2, 1, 1) k(int* y) {
        __shared__ int flag, data;
        flag = 0; asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
        if (blockIdx.x) {
            *(int*)__cluster_map_shared_rank(&data, 0) = 7; __threadfence();
            *(volatile int*)__cluster_map_shared_rank(&flag, 0) = 1;
        } else { while (!__syncthreads_or(*(volatile int*)&flag)); __threadfence(); *y = data; }
    }"""
    y = np.zeros(1, np.int32)
    with sanitizing():
        gpuops.Kernel(source, "k", ["--minimal"])((2,), (1,), (y,))
    assert y[0] == 7


def test_what_a_function_with_a_barrier_returns_is_data():
    preamble = """__device__ __noinline__ int first(volatile int* v, int own) {
        __syncthreads( ); v[threadIdx.x] = own; __syncthreads(); return v[0];
    }"""
    body = "int one = first(s, x[t]); y[t] = one + first(s, n);"
    assert run(body, preamble=preamble)[0] == 41
    assert finding(body, preamble=preamble.replace("__syncthreads( );", "")).kind == "race"


@pytest.mark.parametrize(("body", "blocks", "first", "right", "wrong"), PAIRS.values(), ids=PAIRS)
def test_races(body, blocks, first, right, wrong):
    assert right in body
    assert run(body, blocks=blocks, preamble=PREAMBLE)[0] == first
    assert finding(body.replace(right, wrong), blocks=blocks, preamble=PREAMBLE).kind == "race"


def test_a_missing_acquire_is_told_from_a_missing_release():
    body, blocks = message(SEND, RECEIVE)
    no_acquire, no_release = (body.replace(f"__threadfence({gap});", "") for gap in (" ", ""))
    assert "seen the flag, but not acquired it" in str(finding(no_acquire, blocks=blocks))
    assert [finding(bad, blocks=blocks).lacks_acquire for bad in (no_acquire, no_release)] == [1, 0]
    with launching(trusts_relaxed_reads=True):
        assert run(no_acquire, blocks=blocks)[0] == 40
        assert finding(no_release, blocks=blocks).kind == "race"


COPY = """#define ASM(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define COPY(to, from) ASM("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;", \\
    "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from))
#define WAIT(left) ASM("cp.async.wait_group %0;", "n"(left))
"""


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("WAIT(0); y[t] = s[t];", "WAIT(1); y[t] = s[t];"),
        ("WAIT(0); __syncthreads(); y[t] = s[t / 2];", "__syncthreads(); y[t] = s[t / 2];"),
        (
            "WAIT(0); __syncthreads(); y[t] = s[t / 2];",
            "__syncthreads(); WAIT(0); y[t] = s[t / 2];",
        ),
        ("WAIT(0); s[t] = 1; y[t] = s[z[t] + t];", "s[t] = 1; WAIT(0); y[t] = s[z[t] + t];"),
    ],
)
def test_a_copy_is_in_flight_until_its_wait(right, wrong):
    start = "COPY(s + t, x + t);\n"
    assert run(start + right, preamble=COPY)[0] == 1
    fault = finding(start + wrong, preamble=COPY)
    assert fault.kind == "race"
    assert all(words in str(fault) for words in ("an asynchronous copy", "cu:9: COPY", "cu:10: "))


def test_threads_may_copy_the_same_data_and_a_block_may_end_with_copies_in_flight():
    body = "COPY(s + lane, x + lane); WAIT(0); __syncthreads(); y[i] = s[lane]; __syncthreads();"
    assert run(body + "COPY(s + t, z + t);", blocks=2, preamble=COPY)[96] == 1
