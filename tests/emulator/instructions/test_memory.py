"""Loads, stores, state spaces and atomics."""

import numpy as np
import pytest

from tests.emulator.harness import as_integer, combinations, integer_edges, verify
from tests.emulator.instructions.exact_floats import FORMATS, OPERATIONS
from tests.helpers import kernel, on_device


@pytest.mark.parametrize("type", ["u8", "s8", "u16", "s16", "u32", "s32", "b64"])
def test_loads_extend_and_stores_truncate(type):
    rows = combinations(integer_edges(64) + integer_edges(8) + integer_edges(32))
    cell = ".local .align 8 .b8 cell[8];"
    load = f"{cell} st.local.b64 [cell], a; ld.local.{type} d, [cell]"
    verify(load, 64, [64], rows, lambda a: as_integer(a, type))
    store = f"{cell} st.local.b64 [cell], -1; st.local.{type} [cell], a; ld.local.b64 d, [cell]"
    verify(store, 64, [64], rows, lambda a: a | -1 << int(type[1:]))


def test_vectors_are_in_address_order():
    instruction = (
        ".local .align 16 .b8 cell[16]; .reg .b64 low; st.local.v4.b32 [cell], {a, 1, b, 2};"
        "ld.local.v2.b64 {low, d}, [cell]; add.s64 d, d, low"
    )
    rows = combinations(integer_edges(32), integer_edges(32))
    verify(instruction, 64, [32, 32], rows, lambda a, b: a + b + (3 << 32))


ATOMICS = {
    **dict.fromkeys(["add.u32", "add.s32", "add.u64"], lambda old, b, c: old + b),
    **dict.fromkeys(["min.u32", "min.s32", "min.s64"], lambda old, b, c: min(old, b)),
    **dict.fromkeys(["max.u32", "max.s32", "max.u64"], lambda old, b, c: max(old, b)),
    **dict.fromkeys(["cas.b16", "cas.b32", "cas.b64"], lambda old, b, c: c if old == b else old),
    "and.b32": lambda old, b, c: old & b,
    "or.b64": lambda old, b, c: old | b,
    "xor.b32": lambda old, b, c: old ^ b,
    "exch.b64": lambda old, b, c: b,
    "inc.u32": lambda old, b, c: 0 if old >= b else old + 1,
    "dec.u32": lambda old, b, c: b if old == 0 or old > b else old - 1,
}


def on_own_cell(space, bits, update):
    """Stores a in a cell of this thread's own at `at`, updates it, and loads it into d."""
    if space == "shared":
        place = ".shared .align 8 .b8 cells[1024]; mov.u64 at, cells; mad.wide.u32 at, t, 8, at;"
    else:  # the harness's own element of its output
        place = (
            "ld.param.u64 at, [k_param_1]; cvta.to.global.u64 at, at;"
            "mov.u32 u, %%ctaid.x; mad.lo.u32 t, u, 128, t; mad.wide.u32 at, t, 8, at;"
        )
    return (
        f".reg .b64 at; .reg .b32 t, u; .reg .b{bits} old; mov.u32 t, %%tid.x; {place}"
        f"st.{space}.b{bits} [at], a; {update}; ld.volatile.{space}.b{bits} d, [at]"
    )


@pytest.mark.parametrize("space", ["global", "shared"])
@pytest.mark.parametrize("name", ATOMICS)
def test_integer_atomics_update_memory_and_return_the_old_value(name, space):
    type = name[-3:]
    bits, operands = int(type[1:]), "b, c" if name.startswith("cas") else "b"
    update = on_own_cell(space, bits, f"atom.{space}.{name} old, [at], {operands}")
    verify(
        f"{update}; add.s{bits} d, d, old; add.s{bits} d, d, old",
        bits,
        [bits] * 3,
        combinations(integer_edges(bits), integer_edges(bits), [12345]),
        lambda *raw: ATOMICS[name](*(as_integer(each, type) for each in raw)) + 2 * raw[0],
    )


@pytest.mark.parametrize("space", ["global", "shared"])
@pytest.mark.parametrize("type", FORMATS)
def test_float_atomics_flush_only_float32_in_global_memory(type, space):
    format = FORMATS[type]
    flush = format.flush if (type, space) == ("f32", "global") else int

    def model(*raw):
        values = (format.decode(flush(each)) for each in raw)
        return flush(format.encode(OPERATIONS["add"][1](*values, "rn")))

    update = f"red.{space}.add{'.noftz' * (format.bits == 16)}.{type} [at], b"
    rows = combinations(format.edges(), format.edges())
    verify(
        on_own_cell(space, format.bits, update),
        format.bits,
        [format.bits] * 2,
        rows,
        model,
        format.same,
    )


def test_atomics_from_every_block_add_up():
    values = np.random.default_rng(0).integers(0, 7, 1024).astype(np.int32)
    counts = on_device(np.zeros(7, np.int32))
    histogram = kernel(
        "const int* x, int* counts",
        "atomicAdd(counts + x[blockIdx.x * 128 + threadIdx.x], 1); __threadfence();",
    )
    histogram((8,), (128,), (on_device(values), counts))
    assert counts.get().tolist() == np.bincount(values).tolist()


def test_each_thread_has_its_own_local_memory_across_a_barrier():
    out = on_device(np.zeros(64, np.int32))
    kernel(
        "int* out, int n",
        """int own[8];
        for (int i = 0; i < n; ++i) own[i * 3 % n] = threadIdx.x * 100 + i;
        __syncthreads();
        out[threadIdx.x] = own[3 * (threadIdx.x % n) % n];""",
    )((1,), (64,), (out, np.int32(8)))
    assert out.get().tolist() == [t * 100 + t % 8 for t in range(64)]


def test_all_dynamic_shared_arrays_are_one():
    out = on_device(np.zeros(2, np.int32))
    kernel(
        "int* out",
        """extern __shared__ int words[]; extern __shared__ unsigned char bytes[];
        if (threadIdx.x == 0) words[20000] = 0x0102;
        __syncthreads();
        out[threadIdx.x] = bytes[80000 + threadIdx.x];""",
    )((1,), (2,), (out,), shared_mem=80004)
    assert out.get().tolist() == [2, 1]


def test_module_variables_start_initialised_and_persist():
    preamble = """
        __constant__ short table[4] = {5, -6, 7};
        __device__ int counters[2] = {1, 10};
        struct Link { char tag; int* target; };
        __device__ int* second = counters + 1;
        __device__ Link link = {'x', counters};
    """
    body = "out[0] = table[i] + table[i + 2]; out[1] = ++*second; out[2] = *link.target + link.tag;"
    count, out = kernel("int* out, int i", body, preamble), on_device(np.zeros(3, np.int32))
    for expected in (11, 12):
        count((1,), (1,), (out, np.int32(1)))
        assert out.get().tolist() == [-6, expected, 1 + ord("x")]


def test_generic_pointers_know_their_space():
    preamble = """__device__ __noinline__ int spaces(int* p) {
        *p = 1; return __isGlobal(p) + 2 * __isShared(p) + 4 * __isLocal(p) + 8 * *p; }"""
    body = (
        "__shared__ int s; int l; out[0] = spaces(out); out[1] = spaces(&s); out[2] = spaces(&l);"
    )
    out = on_device(np.zeros(3, np.int32))
    kernel("int* out", body, preamble)((1,), (1,), (out,))
    assert out.get().tolist() == [9, 10, 12]


def test_a_grid_constant_parameter_lies_in_global_memory():
    out, table = on_device(np.zeros(2, np.int32)), np.int32([5, 6]).view([("a", "i4", 2)])
    kernel(
        "int* out, const __grid_constant__ Table table",
        "out[threadIdx.x] = __ldg(&table.a[threadIdx.x]);",
        "struct Table { int a[2]; };",
    )((1,), (2,), (out, table))
    assert out.get().tolist() == [5, 6]


def test_cache_hints_change_nothing():
    body = "__stcg(out, __ldg(x) + __ldcs(x + 1) + __ldcv(x + 2) + *(volatile int*)(x + 3));"
    out = on_device(np.zeros(1, np.int32))
    kernel("const int* x, int* out", body)((1,), (1,), (on_device(np.int32([1, 2, 4, 8])), out))
    assert out.get().tolist() == [15]


def test_cache_policies_change_nothing():
    x = on_device(np.int32([5, 0, 1]))
    kernel(
        "int* x",
        """asm volatile("{ .reg .b64 p; .reg .b32 v;"
            "createpolicy.fractional.L2::evict_last.b64 p, 1.0;"
            "ld.global.L2::cache_hint.b32 v, [%0], p; st.global.L2::cache_hint.b32 [%0+4], v, p;"
            "red.global.add.L2::cache_hint.u32 [%0+8], v, p; }" :: "l"(x) : "memory");""",
    )((1,), (1,), (x,))
    assert x.get().tolist() == [5, 5, 6]


def test_vector_atomics_add_each_element_and_return_the_old_ones():
    x = on_device(np.float32([1, 2, 3, 4, 0, 0, 0, 0]))
    kernel(
        "float4* x",
        """x[1] = atomicAdd(x, make_float4(10, 20, 30, 40));
        atomicAdd((float2*)x + 1, make_float2(100, 200));""",
    )((1,), (1,), (x,))
    assert x.get().tolist() == [11, 22, 133, 244, 1, 2, 3, 4]


def test_atomics_of_128_bits():
    x = on_device(np.int64([1, 2, 0, 0, 0, 0]))
    kernel(
        "Pair* x",
        """atomicCAS(x, Pair{1, 9}, Pair{7, 7}); x[1] = atomicCAS(x, Pair{1, 2}, Pair{3, 4});
        x[2] = atomicExch(x, Pair{5, 6});""",
        "struct alignas(16) Pair { long long a, b; };",
    )((1,), (1,), (x,))
    assert x.get().tolist() == [5, 6, 1, 2, 3, 4]
