"""Each kernel is right as it stands, and races once one piece of it is changed."""

import numpy as np
import pytest

from gpuops.emulator.options import sanitizing
from tests.emulator.sanitizer.sanitized import finding, run
from tests.helpers import kernel, on_device

LAST_BLOCK = """if (t == 0) {{ y[1 + b] = x[b]; {fence} s[0] = {count} == gridDim.x - 1; }}
    __syncthreads();
    if (s[0] && t == 1) {{ volatile int* v = y; v[0] = v[1] + v[2] + v[3]; z[0] = 0; }}"""
LOCK = """if (lane == 0) { while (atomicCAS(z, 0, 1)); __threadfence();
    y[0] = z[1] += x[i]; __threadfence(); atomicExch(z, 0); }"""
PASS_ON = """if (b == 0 && t == 0) {
        z[1] = 7; asm volatile("st.release.gpu.s32 [%0], 1;" :: "l"(z) : "memory");
    }
    if (b == 1 && t == 5) {
        int seen;
        do asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(seen) : "l"(z) : "memory");
        while (!seen);
        y[0] = z[1];
    }"""
TREE = """s[t] = x[t]; __syncthreads();
    if (t < 32) { volatile int* v = s;
        for (int h = 32; h; h /= 2) {
            int a = v[t] + v[t + h]; __syncwarp(); v[t] = a; __syncwarp();
        }
        if (t == 0) y[0] = v[0];
    }"""
READS = """auto read = [](int* at) { int a;
        asm volatile("ld.s32 %0, [%1];" : "=r"(a) : "l"(at) : "memory"); return a; };
    auto read4 = [](int* at) { int4 v; asm volatile("ld.v4.s32 {%0, %1, %2, %3}, [%4];"
        : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(at) : "memory"); return v.x; };
    s[t] = 1; __syncthreads(); int a = 0;"""


def read_again(load, memory, meet):
    """Two lanes read a word. A third meets both, or only the first, and then reads and writes."""
    body = f"""{READS} const int mask = 7;
        if (t < 2) a = {load}({memory});
        if (t < 3 && mask >> t & 1) {meet};
        if (t == 2) *{memory} = {load}({memory}) + 7;
        y[t] = a;"""
    return body, 1, 1, "mask = 7", "mask = 5"


# The body, its blocks, y[0], and a change that makes it race.
PAIRS = {
    "read after write": (
        "s[t] = x[t]; __syncthreads(); y[t] = s[63 - t];",
        *(1, 64, "__syncthreads();", ""),
    ),
    "a schedule that happens to give the right answer": (
        "s[t] = x[t]; __syncthreads(); y[t] = s[t / 2];",
        *(1, 1, "__syncthreads();", ""),
    ),
    "write after many reads": (
        "if (!t) s[0] = 3; __syncthreads(); y[t] = s[0]; __syncthreads( );"
        "if (t == 63) s[0] = 4; __syncthreads(); z[t] = s[0];",
        *(1, 3, "__syncthreads( );", "__syncwarp();"),
    ),
    "the last reader writes": (
        "y[t] = z[0]; __syncthreads(); if (t == 63) z[0] = 4;",
        *(1, 0, "__syncthreads();", ""),
    ),
    "a barrier at the end of a loop": (
        "int a = 0; for (int k = 0; k < n; ++k) {"
        "s[t] = x[t] + k; __syncthreads(); a += s[63 - t]; __syncthreads( ); } y[t] = a;",
        *(1, 64 * 40 + 780, "__syncthreads( );", ""),
    ),
    "the last word of a vector read, and an earlier write": (
        "s[t] = x[t]; __syncthreads(); if (t == 0) s[7] = 9; __syncthreads( );"
        "int4 v = ((int4*)s)[t / 4]; y[t] = v.x + v.y + v.z + v.w;",
        *(1, 10, "__syncthreads( );", ""),
    ),
    "the last word of a vector read, and a later write": (
        "s[t] = x[t]; __syncthreads(); int4 v = ((int4*)s)[t / 4]; y[t] = v.x + v.y + v.z + v.w;"
        "__syncthreads( ); if (t == 63) s[7] = 9; __syncthreads(); z[t] = s[t];",
        *(1, 10, "__syncthreads( );", ""),
    ),
    "a vector write, and an earlier read of its last word": (
        "s[t] = x[t]; __syncthreads(); if (t == 0) y[0] = s[7]; __syncthreads( );"
        "if (t == 63) ((int4*)s)[1] = ((int4*)x)[5]; __syncthreads(); z[t] = s[t];",
        *(1, 8, "__syncthreads( );", ""),
    ),
    "syncwarp orders one warp": (
        "s[t] = x[t]; __syncwarp(); y[t] = s[t ^ 31];",
        *(1, 32, "^ 31", "^ 32"),
    ),
    "syncwarp orders only its lanes": (
        "s[t] = x[t]; __syncwarp(lane < 16 ? 0xffff : 0xffff0000); y[t] = s[t ^ 15];",
        *(1, 16, "^ 15", "^ 16"),
    ),
    "order passes from one syncwarp to the next": (
        "if (t == 2) s[0] = x[4]; if (t == 1 || t == 2) __syncwarp(6);"
        "if (t < 2) __syncwarp(3); if (t == 0) y[0] = s[0];",
        *(1, 5, "if (t == 1 || t == 2) __syncwarp(6);", ""),
    ),
    "a shuffle follows the reads before it": (
        "s[t] = x[t]; __syncthreads(); int a = s[t]; a += __shfl_xor_sync(ALL, a, 1);"
        "if (t == 0) s[1] = a; __syncthreads(); y[t] = s[1] + a;",
        *(1, 6, "s[1] = a", "s[33] = a"),
    ),
    "reading a shared word again": read_again("read", "s", "__syncwarp(mask)"),
    "reading a global word again": read_again("read", "x", "__syncwarp(mask)"),
    "reading a vector of words again": read_again("read4", "s", "__syncwarp(mask)"),
    "reading a whole vector again": read_again("read4", "x", "__syncwarp(mask)"),
    "reading again after a vote": read_again("read", "s", "z[t] = __any_sync(mask, a)"),
    "reading again after a flag": (
        READS + "if (!t && b < 2) { y[b] = read(x); if (b < 2) __threadfence(); atomicAdd(z, 1); }"
        "if (!t && b == 2) { while (atomicAdd(z, 0) < 2); __threadfence(); *x = read(x) + 7; }",
        *(3, 1, "if (b < 2)", "if (b < 1)"),
    ),
    "a hoisted load, which lanes that do not meet discard": (
        READS + "a = read(s); if (t < 3) __syncwarp(7); if (t == 2) *s = 7; y[t] = t < 2 ? a : 0;",
        *(1, 1, "t < 2 ?", "t < 4 ?"),
    ),
    "a vote does not order writes": (
        "s[t] = x[t]; __syncwarp(); y[t] = s[t ^ 1];",
        *(1, 2, "__syncwarp();", "z[t] = __any_sync(ALL, t);"),
    ),
    "a named barrier orders its own warps": (
        's[t] = x[t]; asm volatile("bar.sync %0, 32;" :: "r"(t / 32 + 1) : "memory");'
        "y[t] = s[t ^ 31];",
        *(1, 32, "^ 31", "^ 32"),
    ),
    "threads that exit before a barrier": (
        "s[t] = x[t]; if (t >= 8) return; __syncthreads(); y[t] = s[63 - t];",
        *(1, 64, "__syncthreads();", ""),
    ),
    "one value stored by all": ("y[0] = n;", 3, 40, "= n", "= b"),
    "one value stored and read back by all": (
        "s[z[t]] = n; int a = __shfl_sync(ALL, t, 0); y[t] = s[z[t]] + a;",
        *(1, 40, "= n", "= t"),
    ),
    "neighbouring bytes": ("((char*)y)[i] = i;", 2, 0x03020100, "[i]", "[i / 2]"),
    "bytes after words": (
        "s[t] = x[t]; __syncthreads(); ((short*)s)[t] = t; __syncthreads( ); y[t] = s[t];",
        *(1, 0x10000, "__syncthreads();", ""),
    ),
    "words after a vector": (
        "if (t < 16) ((int4*)s)[t] = ((int4*)x)[t]; __syncthreads(); y[t] = s[t];",
        *(1, 1, "__syncthreads();", ""),
    ),
    "the unused lanes of a wide load": (
        "if (t % 4) z[t] = t; else { int4 v;"
        'asm volatile("ld.v4.s32 {%0, %1, %2, %3}, [%4];"'
        ': "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(z + t)); y[t] = v.x; }',
        *(1, 0, "y[t] = v.x", "y[t] = v.y"),
    ),
    "a clamped load in place, which is discarded": (
        'int v; asm volatile("ld.s32 %0, [%1];" : "=r"(v) : "l"(x + min(127 - i, n)));'
        "if (127 - i <= n) x[127 - i] = 2 * v; y[i] = 1;",
        *(2, 1, "y[i] = 1", "y[i] = v"),
    ),
    "in place": ("x[i] += 1; y[i] = x[i];", 2, 2, "x[i] += 1", "x[i] += x[i + 1]"),
    "blocks have shared memory of their own": (
        "s[t ^ b] = x[t]; __syncthreads(); y[i] = s[t];",
        *(2, 1, "y[i]", "y[t]"),
    ),
    "a barrier does not order blocks": (
        "z[i] = x[i]; __syncthreads(); y[i] = z[i ^ 63];",
        *(2, 64, "^ 63", "& 63"),
    ),
    "a histogram": (
        "s[t] = 0; __syncthreads(); atomicAdd(s + x[t] % 4, 1); __syncthreads( ); y[t] = s[t];",
        *(1, 16, "__syncthreads( );", ""),
    ),
    "atomics after a plain write": (
        "if (!t) s[0] = 0; __syncthreads(); atomicAdd(s, 1); __syncthreads( ); y[t] = s[0];",
        *(1, 64, "__syncthreads();", ""),
    ),
    "a sum that one block zeroes": (
        "atomicAdd(z, x[i]); y[i] = 1;",
        *(2, 1, "atomicAdd", "if (!t && !b) *z = 0; __syncthreads(); atomicAdd"),
    ),
    "a compare-and-swap loop starts with a plain read": (
        "int old = *z, seen; do { seen = old; if (seen >= x[i]) break;"
        "old = atomicCAS(z, seen, x[i]); } while (old != seen); y[i] = 1;",
        *(2, 1, "y[i] = 1", "y[i] = *z"),
    ),
    "the last block sums": (
        LAST_BLOCK.format(fence="__threadfence();", count="atomicAdd(z, 1)"),
        *(3, 6, "__threadfence();", ""),
    ),
    "a block's fence does not reach other blocks": (
        LAST_BLOCK.format(fence="__threadfence();", count="atomicInc((unsigned*)z, 9)"),
        *(3, 6, "__threadfence", "__threadfence_block"),
    ),
    "a fence needs a flag": (
        LAST_BLOCK.format(fence="__threadfence();", count="atomicAdd(z, 1)"),
        *(3, 6, "atomicAdd(z, 1)", "b"),
    ),
    "one thread's fence covers what a barrier put before it": (
        "z[1 + i] = x[i]; __syncthreads( ); if (!t) { __threadfence(); s[0] = atomicAdd(z, 1); }"
        "__syncthreads(); if (s[0] == 1) y[t] = __ldcg(z + 1 + t);",
        *(2, 1, "__syncthreads( );", ""),
    ),
    "a spin lock": (LOCK, 2, 1 + 33 + 65 + 97, "__threadfence();", ""),
    "release and acquire": (PASS_ON, 2, 7, "st.release", "st.relaxed"),
    "a volatile flag": (
        "volatile int* flag = s + z[0]; if (!t) *flag = 0; __syncthreads();"
        "if (t == 9) { s[1] = n; __threadfence_block(); *flag = 1; }"
        "if (t == 0) { while (!*flag); __threadfence_block(); y[0] = s[1]; }",
        *(1, 40, "s[1] = n; __threadfence_block();", "s[1] = n;"),
    ),
    "a volatile warp reduction": (TREE, 1, 2080, "__syncwarp();", ""),
}


@pytest.mark.parametrize(
    ("body", "blocks", "first", "right", "wrong"), PAIRS.values(), ids=list(PAIRS)
)
def test_races(body, blocks, first, right, wrong):
    assert run(body, blocks=blocks)[0] == first
    assert finding(body.replace(right, wrong), blocks=blocks).kind == "race"


@pytest.mark.parametrize(
    ("body", "blocks"),
    [
        ("if (!z[1]) z[1] = 1; y[0] = 1;", 2),
        (
            "volatile int* f = z;"
            "for (int k = t; k < 256 && !*f; k += 64) if (x[k] == 70) *f = y[0] = 1;",
            1,
        ),
        ("if (x[i] > z[0]) atomicMax(z, x[i]); y[0] = 1;", 3),
        (
            "while (atomicCAS(z, 0, 1)); __threadfence(); *(volatile int*)y = 1;"
            "z[1]++; __threadfence(); atomicExch(z, 0);",
            2,
        ),
        (
            """if (t) return;
            if (b) { while (!((volatile int*)z)[b - 1]); __threadfence(); }
            y[b] = (b ? y[b - 1] : 0) + x[b]; __threadfence(); ((volatile int*)z)[b] = 1;""",
            4,
        ),
        (
            """int key = x[i] % 13 + 1, at = key % 4;
            for (;; ++at) {
                int found = z[at];
                if (!found) found = atomicCAS(z + at, 0, key);
                if (!found || found == key) break;
            }
            y[0] = 1;""",
            3,
        ),
    ],
    ids=["set once", "early exit", "peek", "every lane locks", "chained scan", "hash table"],
)
def test_idioms_that_share_memory_on_purpose(body, blocks):
    assert run(body, blocks=blocks)[0] == 1


def test_a_race_names_both_sides():
    assert str(finding("s[t] = x[t];\ny[t] = s[t % 32];")).splitlines() == [
        "race in kernel 'k': a write and a read of the shared variable 's' in no fixed order",
        "  both touch byte offset 0 of the shared variable 's'",
        "  a write by thread (0, 0, 0) of block (0, 0, 0)",
        "    at kernel.cu:5: s[t] = x[t];",
        "  a read by thread (32, 0, 0) of block (0, 0, 0)",
        "    at kernel.cu:6: y[t] = s[t % 32];",
        "  hint: put __syncthreads() between the two",
    ]


def test_a_race_has_one_cause_whichever_side_ran_first():
    causes = {finding(f"s[t] = x[t];\ny[t] = s[{at}];").cause for at in ("t % 32", "t | 32")}
    assert len(causes) == 1
    assert finding("s[t] = x[t];\n\ny[t] = s[t % 32];").cause not in causes


def test_the_old_warp_reduction_is_told_how_to_mend_it():
    assert "since Volta" in str(finding(TREE.replace("__syncwarp();", "")))


def test_named_barriers_pass_order_on():
    body = """auto meet = [](int id) { asm volatile("bar.sync %0, 64;" :: "r"(id) : "memory"); };
        if (t < 32) s[t] = x[t];
        if (t < 64) meet(1);
        if (t >= 32 && t < 96) meet(2);
        if (t >= 64 && t < 96) y[lane] = s[lane];
        __syncthreads();"""
    assert run(body, threads=128)[:3].tolist() == [1, 2, 3]
    assert finding(body.replace("if (t < 64) meet(1);", ""), threads=128).kind == "race"


@pytest.mark.parametrize("ending", ["__syncthreads();", ""], ids=["waiting", "ended"])
def test_reading_again_after_a_named_barrier(ending):
    body = f"""{READS} const int warp = t / 32, mask = 7;
        if (!lane && warp < 2) a = read(s);
        if (mask >> warp & 1) asm volatile("bar.sync 1, %0;" :: "r"(32 * __popc(mask)) : "memory");
        if (t == 64) *s = read(s) + 7;
        y[t] = a; {ending}"""
    assert run(body, threads=96)[0] == 1
    assert finding(body.replace("mask = 7", "mask = 5"), threads=96).kind == "race"


def test_a_hoisted_load_that_warps_outside_a_named_barrier_discard():
    body = f"""{READS} a = read(s);
        if (t < 64) asm volatile("bar.sync 1, 64;" ::: "memory");
        if (t == 32) *s = 7;
        y[t] = t < 64 ? a : 0; __syncthreads();"""
    assert run(body, threads=96)[0] == 1
    assert finding(body.replace("64 ? a", "65 ? a"), threads=96).kind == "race"


def test_a_meeting_excuses_only_the_reads_before_it():
    body = f"""{READS}
        #pragma unroll 1
        for (int k = 0; k < n - 38; ++k) {{
            int v = read(s);
            if (k == 0) {{ a = v; __syncwarp(); }}
        }}
        if (t == 31) *s = 7;
        y[t] = a;"""
    assert run(body, threads=32)[0] == 1
    assert finding(body.replace("{ a = v;", "{").replace("int v", "a"), threads=32).kind == "race"


def test_one_launch_comes_before_the_next():
    probe = kernel("int* x, int flip", "x[threadIdx.x ^ flip] += threadIdx.x;")
    x = on_device(np.zeros(64, np.int32), "cpu")
    with sanitizing():
        for flip in (0, 63):
            probe((1,), (64,), (x, np.int32(flip)))
    assert x.get().tolist() == [63] * 64


NAMED_BARRIERS = (
    '#define SYNC(id) asm volatile("bar.sync %0, 64;" :: "r"(id) : "memory")\n'
    '#define ARRIVE(id) asm volatile("bar.arrive %0, 64;" :: "r"(id) : "memory")\n'
)


@pytest.mark.parametrize("producer", [0, 1])
def test_a_producer_and_a_consumer_take_turns_through_bar_arrive(producer):
    body = f"""int total = 0;
        for (int step = 0; step < 3; ++step)
            if (t / 32 == {producer}) {{ SYNC(1); s[lane] = x[32 * step + lane]; ARRIVE(2); }}
            else {{ ARRIVE(1); SYNC(2); total += s[31 - lane]; }}
        if (t / 32 != {producer}) y[lane] = total;"""
    assert run(body, preamble=NAMED_BARRIERS)[:32].tolist() == [192 - 3 * i for i in range(32)]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("if (t < 32) { ARRIVE(1); s[t] = x[t]; } else { SYNC(1); y[t] = s[lane]; }", "race"),
        ("if (t < 32) { s[t] = x[t]; SYNC(1); } else { ARRIVE(1); y[t] = s[lane]; }", "race"),
        ("if (t < 32) { ARRIVE(1); ARRIVE(1); } else { SYNC(1); SYNC(1); }", "barrier"),
        ("if (t < 32) ARRIVE(1); else SYNC(2);", "barrier"),
    ],
)
def test_bar_arrive_orders_only_what_came_before_it_and_waits_for_nothing(body, kind):
    assert finding(body, preamble=NAMED_BARRIERS).kind == kind
