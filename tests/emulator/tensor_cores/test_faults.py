"""Matrix instructions under the sanitizer. Each fault has a mended twin."""

from pathlib import Path

import numpy as np
import pytest

import gpuops
from gpuops.bench.counts import counting
from gpuops.emulator.options import sanitizing
from tests.helpers import kernel, on_device

HEADER = Path(__file__).with_name("matrices.cuh")
PREAMBLE = f'#include "{HEADER}"\n'
START = (
    "const int t = threadIdx.x, lane = t % 32; __shared__ __align__(32) int s[1024]; "
    "const half* h = (const half*)x; TileA a; Sums sums; fill_fragment(sums, 1);\n"
)
FILL = "for (int i = t; i < 1024; i += blockDim.x) s[i] = x[i]; __syncthreads(); "
USE = " y[t] = __half_as_short(a.x[0]);"


def run(body, bad, threads=32):
    """`x` has 1024 words. The body is on line 4, and the two twins differ in `bad` alone."""
    x = on_device(np.arange(1, 1025, dtype=np.int32), "cpu")
    y = gpuops.Tensor(1024, np.int32, device="cpu").allocate()
    with sanitizing():
        kernel("int* x, int* y, int bad", START + body, PREAMBLE)(
            (1,), (threads,), (x, y, np.int32(bad))
        )


FAULTS = {
    "a row past the end": (
        FILL + "y[t] = load_tiles(s + 4 * lane + 896 + 4 * bad);",
        *("out-of-bounds", "16 bytes at byte offset 4096"),
    ),
    "a row that is not aligned": (
        FILL + "y[t] = load_tiles(s + 8 * lane + 2 * bad);",
        *("misaligned", "the address is 8 modulo 16"),
    ),
    "a row in global memory": (
        FILL + "y[t] = load_tiles((bad ? x : s) + 4 * lane);",
        *("fault", "shared"),
    ),
    "only the lanes that name rows need an address": (
        FILL + "y[t] = load_tile(lane < 8 - bad ? s + 4 * lane : s + 4096);",
        *("out-of-bounds", "thread (7, 0, 0)"),
    ),
    "a row that was never written": (
        "for (int i = t; i < 128 - bad; i += 32) s[i] = x[i]; __syncthreads(); "
        "y[t] = load_tiles(s + 4 * lane);",
        *("uninitialised", ""),
    ),
    "a load before the lanes' stores are visible": (
        "s[t] = x[t]; if (!bad) __syncwarp(); y[t] = load_tile(s + 4 * (lane % 8));",
        *("race", ""),
    ),
    "a store past the end": (
        "store_tile(s + 4 * lane + 992 + 4 * bad, t);",
        *("out-of-bounds", "write in kernel 'k', thread (7, 0, 0)"),
    ),
    "two lanes name one row to store": (
        "store_tile(s + 4 * (lane >> bad), t);",
        *("race", ""),
    ),
    "a lane has returned": (
        "if (t == 32 - bad) return; y[t] = multiply(x[t], t);",
        *("warp-mask", "part of the warp"),
    ),
    "the halves of a warp take different branches": (
        "if (lane < 16 * bad) y[t] = multiply(x[t], 3); else y[t + 32] = multiply(5, t) / x[t];",
        *("warp-mask", "part of the warp"),
    ),
    "half of a warp waits at a barrier instead": (
        "if (lane >= 16 * bad) y[t] = multiply(x[t], t); __syncthreads();",
        *("warp-mask", "part of the warp"),
    ),
    "wmma's pointer": (
        "load_matrix_sync(a, h + 16 - 8 * bad, 16);" + USE,
        *("misaligned", "its pointer is 16 modulo 32 bytes"),
    ),
    "wmma's leading dimension": (
        "load_matrix_sync(a, h, 24 - 4 * bad);" + USE,
        *("misaligned", "leading dimension, 20, is no multiple of 8"),
    ),
    "the leading dimension of wmma's floats": (
        "store_matrix_sync((float*)y, sums, 20 - 2 * bad, mem_col_major);",
        *("misaligned", "leading dimension, 18, is no multiple of 4"),
    ),
    "wmma's rows overlap, and are not all one row": (
        "load_matrix_sync(a, h, 8 * bad);" + USE,
        *("fault", "leading dimension, 8, is less than the tile's 16"),
    ),
    "wmma's lanes give different tiles": (
        "load_matrix_sync(a, h + 16 * bad * (lane / 20), 16);" + USE,
        *("warp-mask", "differs between lanes 0 and 20"),
    ),
    "wmma's last row is past the end": (
        "store_matrix_sync((float*)y + 768 + 8 * bad, sums, 16, mem_row_major);",
        *("out-of-bounds", "write"),
    ),
    "wmma's tile is in local memory": (
        "__align__(32) float own[256]; store_matrix_sync(bad ? own : (float*)s, sums, 16, "
        "mem_row_major); y[t] = bad ? own[x[t]] : 0;",
        *("fault", "local or constant memory"),
    ),
    "lanes read wmma's store too soon": (
        "store_matrix_sync((float*)s, sums, 16, mem_row_major); if (!bad) __syncwarp(); "
        "y[t] = s[t];",
        *("race", ""),
    ),
}


@pytest.mark.parametrize(("body", "kind", "words"), FAULTS.values(), ids=FAULTS)
def test_the_fault_is_found_at_its_line_and_its_twin_is_clean(body, kind, words):
    run(body, bad=0)
    with pytest.raises(gpuops.KernelFault, match=r"kernel\.cu:4") as caught:
        run(body, bad=1)
    assert (caught.value.kind, words in str(caught.value)) == (kind, True), str(caught.value)


def test_a_block_that_ends_within_a_warp_is_a_fault():
    with pytest.raises(gpuops.KernelFault, match="multiple of 32 threads"):
        run("y[t] = multiply(x[t], t);", bad=0, threads=48)


def test_a_tile_may_be_refilled_by_its_own_warp_but_not_by_another():
    body = FILL + "int r = load_tiles(s + 4 * t); s[4 * (t ^ (bad ? 32 : 1))] = 0; y[t] = r;"
    run(body, bad=0, threads=64)
    with pytest.raises(gpuops.KernelFault, match="race"):
        run(body, bad=1, threads=64)


@pytest.mark.parametrize(
    ("statement", "padding", "ways"),
    [
        ("y[t] = load_tiles(s + (32 + bad) * (lane % 16) + lane / 16 * 4);", 4, [8, 1]),
        ("store_tile(s + (16 + bad) * lane, t);", 4, [4, 1]),
        ("load_matrix_sync(a, (half*)s, 64 + bad);" + USE, 8, [8, 1]),
    ],
)
def test_padding_cures_the_bank_conflicts(statement, padding, ways):
    found = []
    for bad in (0, padding):
        with counting() as counts:
            run(FILL + statement, bad)
        found.append(counts.worst_conflict()[0])
    assert found == ways
