"""Counts of small kernels, each worked out by hand."""

import numpy as np
import pytest

import gpuops
from gpuops.bench.counts import counting
from gpuops.emulator.counting import trace
from tests.helpers import kernel, on_device

PARAMETERS = "const float* x, float* out, const int* index, int n"
PIPELINE = "#include <cuda_pipeline.h>\n"
LANES = np.arange(32)


def count(launch, index=LANES, n=0, threads=32, blocks=1):
    x, out = (on_device(np.zeros(4096, np.float32), "cpu") for _ in range(2))
    arguments = x, out, on_device(np.array(index, np.int32), "cpu"), np.int32(n)
    with counting() as counts:
        launch((blocks,), (threads,), arguments)
    return counts, x, out


def totals(counts, tensor):
    """Requests, bytes needed, bytes touched."""
    rows = [(each.requests, each.needed, each.touched) for each in counts.accesses(tensor)]
    return tuple(map(sum, zip(*rows, strict=True)))


GATHER = kernel(PARAMETERS, "int i = index[threadIdx.x % 32]; if (i >= 0) out[threadIdx.x] = x[i];")


@pytest.mark.parametrize(
    ("index", "needed", "sectors"),
    [
        (LANES, 128, 4),
        (LANES[::-1], 128, 4),
        (LANES + 1, 128, 5),
        (LANES * 2, 128, 8),
        (LANES * 8, 128, 32),
        (LANES * 0, 4, 1),
        (LANES // 2, 64, 2),
        (np.where(LANES < 9, LANES, -1), 36, 2),
    ],
)
def test_sectors_of_one_request(index, needed, sectors):
    counts, x, _ = count(GATHER, index)
    assert totals(counts, x) == (1, needed, 32 * sectors)
    assert counts.sector_efficiency(x) == needed / (32 * sectors)


def test_warps_and_blocks_never_share_a_request():
    counts, x, _ = count(GATHER, threads=40, blocks=3)
    assert totals(counts, x) == (6, 3 * 160, 3 * 160)


def test_counts_add_up_across_batches():
    counts, x, out = count(GATHER, threads=1024, blocks=600)
    assert totals(counts, x) == totals(counts, out) == (19200, 19200 * 128, 19200 * 128)


def test_widths_and_reads():
    body = """int t = threadIdx.x;
        float sum = ((const volatile float*)x)[t];
        for (int i = t; i < 1024; i += 32) ((float4*)out)[i] = ((const float4*)x)[i];
        __syncwarp();
        ((char*)out)[t] = sum;"""
    counts, x, out = count(kernel(PARAMETERS, body))
    assert counts.widths(x) == {16: 16384, 4: 128}
    assert counts.widths(out) == {16: 16384, 1: 32}
    assert (counts.reads(x), counts.reads(out)) == (1 + 128 / 16384, 0)


@pytest.mark.parametrize("qualifier", ["__forceinline__", "__noinline__"])
def test_lanes_that_skip_a_trip_stay_with_their_warp(qualifier):
    """By the order of each lane's own accesses, there would be half as many requests."""
    preamble = f"{qualifier} __device__ void put(float* place) {{ *place = 1; }}\n"
    body = """
        #pragma unroll 1
        for (int i = 0; i < n; ++i)
            if (threadIdx.x / 16 == i % 2) put(out + 32 * i + threadIdx.x);"""
    counts, _, out = count(kernel(PARAMETERS, body, preamble), n=6)
    assert totals(counts, out) == (6, 6 * 64, 6 * 64)


def test_an_inner_loop_starts_afresh_on_each_outer_trip():
    body = """
        #pragma unroll 1
        for (int i = 0; i < n; ++i)
            #pragma unroll 1
            for (int j = 0; j < (threadIdx.x / 16 == i % 2 ? index[3] : index[1]); ++j)
                out[96 * i + 32 * j + threadIdx.x] = 1;"""
    counts, _, out = count(kernel(PARAMETERS, body), n=4)
    assert totals(counts, out) == (4 * 3, 4 * 256, 4 * 256)


def test_a_loop_with_two_entries():
    body = """int i = 0, t = threadIdx.x;
        if (index[t] >= 16) goto second;
        first: out[32 * i + t] = 1; ++i;
        second: out[2048 + 32 * i + t] = 2;
        if (++i < n) goto first;"""
    counts, _, out = count(kernel(PARAMETERS, body), n=4)
    assert totals(counts, out)[1:] == (16 * 4 * (4 + 5),) * 2


BANKS = {
    width: kernel(
        PARAMETERS,
        f"""__shared__ uint4 tile[1024];
        int i = index[threadIdx.x]; unsigned at = __cvta_generic_to_shared(tile) + i * {width};
        if (i >= 0 && n) asm volatile("st.shared.{type} [%0], {values};" :: "r"(at));
        if (i >= 0 && !n) asm volatile("{{ .reg .b32 a; ld.shared.{type} {values.replace("0", "a")}, [%0]; }}" :: "r"(at));""",  # noqa: E501
    )
    for width, type, values in [
        (1, "u8", "0"),
        (4, "u32", "0"),
        (8, "v2.u32", "{0, 0}"),
        (16, "v4.u32", "{0, 0, 0, 0}"),
    ]
}


@pytest.mark.parametrize(
    ("width", "index", "load", "store"),
    [  # the worst ways, and the passes
        (1, LANES, (1, 1), (1, 1)),
        (1, LANES * 8, (2, 2), (2, 2)),
        (4, LANES, (1, 1), (1, 1)),
        (4, LANES * 0, (1, 1), (1, 1)),
        (4, LANES * 2, (2, 2), (2, 2)),
        (4, LANES * 32, (32, 32), (32, 32)),
        (4, LANES * 33, (1, 1), (1, 1)),
        (4, LANES // 8 * 32, (4, 4), (4, 4)),
        (4, np.where(LANES < 3, LANES * 32, -1), (3, 3), (3, 3)),
        (8, LANES, (1, 2), (1, 2)),
        (8, LANES * 2, (2, 4), (2, 4)),
        (8, LANES // 2, (1, 1), (1, 2)),
        (8, LANES % 16, (1, 2), (1, 2)),
        (16, LANES, (1, 4), (1, 4)),
        (16, LANES * 2, (2, 8), (2, 8)),
        (16, LANES * 8, (8, 32), (8, 32)),
        (16, LANES * 0, (1, 2), (1, 4)),
        (16, LANES // 4 * 2 + LANES % 2, (1, 2), (1, 4)),
        (16, LANES % 8, (1, 4), (1, 4)),
        (16, LANES // 8 * 8, (2, 4), (1, 4)),
        (16, np.where(LANES < 8, LANES, -1), (1, 1), (1, 1)),
    ],
)
def test_bank_conflicts(width, index, load, store):
    for writes, expected in enumerate([load, store]):
        counts, *_ = count(BANKS[width], index, writes)
        (access,) = counts.launches[0].shared_accesses
        assert (access.ways, access.passes) == expected
        assert (access.width, access.writes, access.requests) == (width, writes, 1)


def test_the_worst_conflict_has_its_line():
    body = """__shared__ float tile[32][32];
        for (int i = 0; i < 32; ++i) tile[i][threadIdx.x] = x[32 * i + threadIdx.x];
        __syncthreads();
        out[threadIdx.x] = tile[threadIdx.x][n];"""
    counts, *_ = count(kernel(PARAMETERS, body))
    assert counts.worst_conflict() == (32, "kernel.cu:5")
    assert (
        "  shared read of 4 bytes: 1 requests, 32-way conflict, at kernel.cu:5" in counts.by_line()
    )


def test_a_generic_pointer_counts_where_it_points():
    preamble = "__noinline__ __device__ float get(const float* p) { return *p; }\n"
    body = """__shared__ float tile[64]; float own[2] = {1, 2}; int t = threadIdx.x;
        out[t] = get(n == 0 ? x + t : n == 1 ? tile + 2 * t : own + t % 2);"""
    launch = kernel(PARAMETERS, body, preamble)
    seen = [count(launch, n=n) for n in range(3)]
    assert [(counts.bytes_read(x), counts.worst_conflict()[0]) for counts, x, _ in seen] == [
        (128, 1),
        (0, 2),
        (0, 1),
    ]


def test_an_asynchronous_copy_is_one_read_and_one_write():
    body = """__shared__ float4 tile[64]; int t = threadIdx.x;
        __pipeline_memcpy_async(tile + 2 * t, x + 4 * t, 16);
        unsigned at = __cvta_generic_to_shared(tile + 2 * t + 1);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :: "r"(at), "l"(x + 4 * t), "r"(t < 8 ? 16 : 0));
        __pipeline_commit(); __pipeline_wait_prior(0);"""
    counts, x, _ = count(kernel(PARAMETERS, body, PIPELINE))
    assert totals(counts, x) == (2, 512 + 128, 512 + 128)
    assert [(each.requests, each.ways) for each in counts.launches[0].shared_accesses] == [
        (1, 2)
    ] * 2


LOAD_MATRICES = kernel(
    PARAMETERS,
    """__shared__ float4 tile[288]; tile[index[threadIdx.x]] = {}; __syncwarp(); float r[4];
    unsigned at = __cvta_generic_to_shared(tile + index[threadIdx.x]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=f"(r[0]), "=f"(r[1]), "=f"(r[2]), "=f"(r[3]) : "r"(at) : "memory");
    out[threadIdx.x] = r[0];""",
)


@pytest.mark.parametrize(("pitch", "ways"), [(1, 1), (2, 2), (8, 8), (9, 1)])
def test_each_matrix_of_an_ldmatrix_is_a_phase(pitch, ways):
    counts, *_ = count(LOAD_MATRICES, LANES * pitch)
    (read,) = (each for each in counts.launches[0].shared_accesses if not each.writes)
    assert (read.width, read.requests, read.ways, read.passes) == (16, 1, ways, 4 * ways)


def test_registers_spills_and_local_memory():
    source = """template <int N> __global__ void k(const float* x, float* out, const int*, int n) {
        __shared__ float tile[10]; float own[N];
        #pragma unroll
        for (int i = 0; i < N; ++i) own[i] = ((const volatile float*)x)[i];
        tile[n] = own[0]; __syncthreads();
        #pragma unroll
        for (int i = 0; i < N; ++i) ((volatile float*)out)[i] = own[i] + tile[0];
    }"""
    roomy, tight = (
        count(gpuops.Kernel(source, "k<60>", options), threads=1)[0].launches[0].resources
        for options in ([], ["--maxrregcount=32"])
    )
    assert roomy.registers > 60
    assert (roomy.spill_bytes, roomy.local_bytes, roomy.shared_bytes) == (0, 0, 40)
    assert tight.registers == 32
    assert tight.spill_bytes >= tight.local_bytes >= 4 * (60 - 32)


def test_a_fault_is_still_a_fault_and_counts_nothing():
    with counting() as outer, pytest.raises(gpuops.KernelFault, match="out-of-bounds read"):
        count(GATHER, LANES + 4090)
    assert not outer.launches


def test_a_block_with_too_many_accesses_is_refused(monkeypatch):
    monkeypatch.setattr(trace, "_MAX_BLOCK_ENTRIES", 100)
    monkeypatch.setattr(trace, "_BATCH_ENTRIES", 1)
    assert count(GATHER, blocks=5)[0].launches
    with pytest.raises(gpuops.UsageError, match="makes 3,072 accesses, and at most 100"):
        count(GATHER, threads=1024)


def test_a_launch_outside_has_no_probes():
    launch = kernel(PARAMETERS, "out[threadIdx.x] = 3;")
    counts, x, out = count(launch)
    launch((1,), (32,), (x, out, None, np.int32(0)))
    (module,) = launch._modules.values()
    built = module._module._kernels.items()
    sites = {bool(passes): len(native.layout.sites) for (_, passes, _), native in built}
    assert (sites, len(counts.launches)) == ({True: 2, False: 1}, 1)
