"""wgmma's protocol under the sanitizer. Each fault has a mended twin."""

import re
from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import sanitizing
from gpuops.emulator.ptx.syntax import UnsupportedPtx
from gpuops.emulator.tensor_cores.forms import warpgroup_product
from tests.helpers import kernel, on_device

PREAMBLE = f'#include "{Path(__file__).with_name("warpgroups.cuh")}"\n'
# The bytes of A are ones, and those of B twos, so each product adds 64 to each sum.
START = (
    "const int t = threadIdx.x; __shared__ __align__(128) int a[512], b[64]; int d[4] = {}; "
    "for (int i = t; i < 512; i += blockDim.x) a[i] = x[i]; if (t < 64) b[t] = 2 * x[t]; "
    "PROXY_FENCE; __syncthreads(); auto da = describe(a), db = describe(b); PIN(d);\n"
)
ISSUE, LAND = "FENCE; MULTIPLY(d, da, db); COMMIT;", "WAIT(0); PIN(d);"
STORE = " y[t] = d[0] + d[3];"


def run(body, bad, threads=128, **launch):
    """The body starts on line 4, and the two twins differ in `bad` alone."""
    x = on_device(np.full(512, 0x01010101, np.int32), "cpu")
    y = on_device(np.zeros(threads, np.int32), "cpu")
    with sanitizing():
        kernel("int* x, int* y, int bad", START + body, PREAMBLE)(
            (1,), (threads,), (x, y, np.int32(bad)), **launch
        )
    return y.get()


# The body, the kind, some words of the message, its lines, and the threads.
FAULTS = {
    "an accumulator read before any wait": (
        f"{ISSUE} if (!bad) WAIT(0); PIN(d);\n{STORE}\n{LAND}",
        *("race", "read of a wgmma's accumulator before the wgmma.wait_group", [4, 5], 128),
    ),
    "a wait that leaves the group in flight": (
        f"{ISSUE} if (!bad) COMMIT; WAIT(1); PIN(d);\n{STORE}\n{LAND}",
        *("race", "at least N groups committed after", [4, 5], 128),
    ),
    "a wait with no commit": (
        f"FENCE; MULTIPLY(d, da, db); if (!bad) COMMIT; {LAND}\n{STORE}",
        *("race", "read of a wgmma's accumulator", [4, 5], 128),
    ),
    "a copy of an accumulator in flight": (
        f'{ISSUE} int e; asm volatile("mov.b32 %0, %1;" : "=r"(e) : "r"(d[0])); if (!bad) WAIT(0);'
        f'\nasm volatile("add.s32 %0, %1, %1;" : "=r"(y[t]) : "r"(e) : "memory");\n{LAND}',
        *("race", "read of a wgmma's accumulator", [4, 5], 128),
    ),
    "an accumulator cleared in flight": (
        f'{ISSUE} if (!bad) WAIT(0);\nasm volatile("mov.b32 %0, 0;" : "+r"(d[1]));\n{LAND}{STORE}',
        *("race", "write to a wgmma's register", [4, 5], 128),
    ),
    "A's registers loaded again in flight": (
        '_Pragma("unroll 1") for (int i = 0; i < 2; i++) { int r = ((volatile int*)x)[i] * (1 - i);'
        f"\nFENCE; MULTIPLY_REGISTER(d, r, db); COMMIT; if (!bad) WAIT(0); }} {LAND}{STORE}",
        *("race", "write to a wgmma's register", [5, 4], 128),
    ),
    "a store to an operand before the wait": (
        f"{ISSUE} if (!bad) WAIT(0); __syncthreads();\nif (t == 5) b[9] = 0;\n{LAND}{STORE}",
        *("race", "byte offset 36 of the shared variable 'b'", [4, 5], 128),
    ),
    "a cp.async to an operand before the wait": (
        f"{ISSUE} if (!bad) WAIT(0); __syncthreads();\nif (t == 99) asm volatile("
        '"cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" :: "r"(shared(b)), "l"(x));'
        f"\n{LAND}{STORE}",
        *("race", "from its issue to the wgmma.wait_group", [4, 5], 128),
    ),
    "a store after only its own warpgroup's wait": (
        f"{ISSUE} {LAND} if (!bad) __syncthreads();\nif (t == 0) b[0] = 0;{STORE}",
        *("race", "every warpgroup that reads the tile", [4, 5], 256),
    ),
    "a store that follows the other warpgroup's issue, and not its wait": (
        f"{ISSUE} __syncthreads(); {LAND} if (!bad) __syncthreads();\n"
        f"if (t == 255) b[0] = 0;{STORE}",
        *("race", "every warpgroup that reads the tile", [4, 5], 256),
    ),
    "an operand that races with its producer": (
        "if (t == 40) { b[0] = 0x00000404; PROXY_FENCE; } WAIT(0); if (!bad) __syncthreads();\n"
        f"{ISSUE} {LAND}{STORE}",
        *("race", "wait at a barrier for the writes", [4, 5], 128),
    ),
    "a bulk copy to an operand before the wait": (
        "__shared__ long long full; unsigned bar = shared(&full); if (t == 0) asm volatile("
        '"mbarrier.init.shared.b64 [%0], 1;" :: "r"(bar) : "memory"); PROXY_FENCE; '
        f"{ISSUE} if (!bad) WAIT(0); __syncthreads();\n"
        f"if (t == 0) BULK_COPY(b, x, bar);\n{LAND} AWAIT(bar);{STORE}",
        *("race", "the shared variable 'b'", [4, 5], 128),
    ),
    "a store with no proxy fence": (
        f"b[t % 64] = 0x04040000; if (!bad) PROXY_FENCE; __syncthreads();\n{ISSUE} {LAND}{STORE}",
        *("race", "missing proxy fence", [4, 5], 128),
    ),
    "an operand that was never written": (
        "__shared__ __align__(128) int c[64]; if (t < 64 - bad) c[t] = b[t]; PROXY_FENCE; "
        f"__syncthreads(); db = describe(c);\n{ISSUE} {LAND} y[t] = d[0] + d[1];",
        *("uninitialised", "byte offset 252 of the shared variable 'c'", [5], 128),
    ),
    "a stride that leaves the tile": (
        f"da += (unsigned long long)bad << 32; {ISSUE} {LAND}{STORE}",
        *("out-of-bounds", "leading and stride byte offsets", [4], 128),
    ),
    "a descriptor for each warp": (
        f"db += bad * (t / 96); {ISSUE} {LAND}{STORE}",
        *("warp-mask", "descriptors differ within the warpgroup", [4], 128),
    ),
    "a commit by one thread": (
        f"FENCE; if (t == 0 || !bad) COMMIT; {ISSUE} {LAND}{STORE}",
        *("warp-mask", "count of committed groups differs", [4], 128),
    ),
    "a warp that has returned": (
        f"if (t >= 128 - 32 * bad) return;\n{ISSUE} {LAND}{STORE}",
        *("warp-mask", "part of the warpgroup never reaches", [5], 128),
    ),
    "four warps that are no warpgroup": (
        f"if (t >= 32 * bad && t < 128 + 32 * bad) {{\n{ISSUE} {LAND}{STORE} }} __syncthreads();",
        *("warp-mask", "starts at a multiple of 128", [5], 160),
    ),
    "no fence": (
        f"if (!bad) FENCE;\nMULTIPLY(d, da, db); COMMIT; {LAND}{STORE}",
        *("fault", "no wgmma.fence before it", [5], 128),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_at_its_lines_and_its_twin_is_right(name):
    body, kind, words, lines, threads = FAULTS[name]
    assert set(run(body, 0, threads)[:128]) == {128}
    with pytest.raises(gpuops.KernelFault) as caught:
        run(body, 1, threads)
    message = str(caught.value)
    assert (caught.value.kind, words in message, "hint: " in message) == (kind, True, True), message
    assert sorted(map(int, re.findall(r"kernel\.cu:(\d+)", message))) == sorted(lines), message


def test_accumulators_stay_in_flight_around_a_loop_longer_than_the_queue():
    loop = '_Pragma("unroll 1") for (int i = 0; i < bad; i++)'
    copy = 'asm volatile("{ .reg .b32 t; mov.b32 t, %0; mov.b32 %0, t; }" : "+r"(d[0]));'
    assert set(run(f"{loop} {{ {ISSUE} {copy} }} {LAND}{STORE}", 200)) == {128 * 200}


def test_one_accumulator_is_read_while_a_later_group_is_in_flight():
    second = "int e[4] = {}; FENCE; MULTIPLY(e, da, db); COMMIT;"
    body = f"{ISSUE} {second} if (bad) WAIT(1); PIN(d);{STORE} WAIT(0); PIN(e); y[t] += e[0];"
    assert set(run(body, 1)) == {192}


def test_an_operand_fence_stops_the_compiler_from_reusing_a_register_in_flight():
    body = (
        'int r = x[t]; _Pragma("unroll 1") for (int i = 0; i < bad; i++) { '
        "FENCE; MULTIPLY_REGISTER(d, r, db); COMMIT; int next = ((volatile int*)x)[i]; WAIT(0); "
        f"/* pin */ r = next; }}{STORE}"
    )
    with pytest.raises(gpuops.KernelFault, match="pin it after the wait"):
        run(body, 3)
    pinned = body.replace("/* pin */", 'asm volatile("" : "+r"(r) :: "memory");')
    assert set(run(pinned, 3)) == {3 * 128}


def test_one_warp_releases_a_tile_for_its_warpgroup():
    body = (
        f'if (t < 128) {{ {ISSUE} {LAND} if (t < 32) asm volatile("bar.arrive 1, 64;");{STORE} }} '
        'else { asm volatile("bar.sync 1, 64;" ::: "memory"); b[t - 128] = a[t + 300] = 0; }'
    )
    assert set(run(body, 0, 160)[:128]) == {128}


def test_a_descriptor_finds_the_far_end_of_dynamic_shared_memory():
    body = (
        "extern __shared__ __align__(128) int far[]; if (t < 64) far[56000 + t] = 3 * x[t]; "
        f"PROXY_FENCE; __syncthreads(); db = describe(far + 56000 + 4 * bad); {ISSUE} {LAND}{STORE}"
    )
    assert set(run(body, 0, shared_mem=4 * 56064)) == {192}
    with pytest.raises(gpuops.KernelFault, match="byte offset 224256 of the shared variable 'far'"):
        run(body, 1, shared_mem=4 * 56064)


def test_shared_variables_are_as_aligned_as_declared():
    body = "__shared__ __align__(4096) int c[4]; y[t] = shared(c) % (4096 + bad);"
    assert not run(body, 0).any()


@pytest.mark.parametrize(
    "rest",
    [
        *("m64n40k32.s32.s8.s8", "m64n264k16.f32.f16.f16", "m64n8k16.f16.bf16.bf16"),
        *("m64n8k64.s32.s4.s4", "m64n8k256.s32.b1.b1.xor.popc", "sp.m64n8k32.f32.f16.f16"),
    ],
)
def test_a_form_that_is_not_a_dense_one_of_the_isa_is_refused(rest):
    with pytest.raises(UnsupportedPtx):
        warpgroup_product(f"wgmma.mma_async.sync.aligned.{rest}")
