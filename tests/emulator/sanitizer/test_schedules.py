"""Other orders, resident blocks and clusters."""

import numpy as np
import pytest

import gpuops
from gpuops.emulator.options import Schedule, launching, sanitizing
from gpuops.emulator.targets import A100, ADA, H100
from tests.emulator.sanitizer.sanitized import finding, run
from tests.helpers import kernel, on_device


def arrivals(schedule):
    """Threads by the order in which they ran."""
    with launching(schedule=schedule):
        return run("y[atomicAdd(z, 1)] = i;", blocks=4).reshape(4, 2, 32)


@pytest.mark.parametrize("axis", range(3), ids=Schedule._fields)
def test_each_level_runs_reversed_or_in_a_seeded_order(axis):
    forward, level = np.arange(256).reshape(4, 2, 32), Schedule._fields[axis]
    assert (arrivals(Schedule()) == forward).all()
    assert (arrivals(Schedule(**{level: "reversed"})) == np.flip(forward, axis)).all()
    shuffled = [arrivals(Schedule(**{level: seed})) for seed in (*range(6), 0)]
    assert all((np.sort(order, axis) == forward).all() for order in shuffled)
    assert len({order.tobytes() for order in shuffled}) > 1
    assert (shuffled[0] == shuffled[-1]).all()


# Each block waits for the next. What it keeps in shared memory and registers must still be there.
CHAIN = kernel(
    "volatile int* done, int* y",
    """__shared__ int own[32]; const int b = blockIdx.x, t = threadIdx.x;
    if (t < 32) own[t] = b;
    __syncthreads();
    if (!t) {
        while (b + 1 < gridDim.x && !done[b + 1]);
        __threadfence();
        y[b] = own[31] + (b + 1 < gridDim.x ? y[b + 1] : 0);
        __threadfence();
        done[b] = 1;
    }""",
)


def chain(blocks, device="cpu", shared=0):
    done, y = (on_device(np.zeros(blocks, np.int32), device) for _ in range(2))
    with sanitizing():
        CHAIN((blocks,), (32,), (done, y), shared_mem=shared)
    return y.get()


@pytest.mark.parametrize(("device", "resident"), [("cpu", 264), ("cpu:sm_80", 108)])
def test_a_block_may_wait_for_a_later_one_only_if_that_fits(device, resident, monkeypatch):
    assert chain(resident, device, 100 << 10)[0] == sum(range(resident))
    monkeypatch.setenv("GPUOPS_LOOP_LIMIT", "200000")
    with pytest.raises(gpuops.KernelFault, match="no room to start") as caught:
        chain(resident + 1, device, 100 << 10)
    assert caught.value.kind == "endless"


@pytest.mark.parametrize(
    ("target", "block", "of_one"),
    [
        (H100, (32, 16, 0), 32),
        (ADA, (32, 16, 0), 24),
        (H100, (1024, 32, 0), 2),
        (ADA, (1024, 32, 0), 1),
        (H100, (256, 33, 0), 6),
        (H100, (100, 128, 0), 4),
        (A100, (128, 32, 40 << 10), 4),
        (A100, (128, 32, (40 << 10) + 1), 3),
    ],
)
def test_occupancy_by_threads_registers_and_shared_memory(target, block, of_one):
    assert target.max_resident_blocks(*block) == of_one * target.multiprocessors


GRID_BARRIER = """z[1 + i] = x[i]; s[t] = x[i]; __syncthreads( );
    if (!t) { __threadfence(); atomicAdd(z, 1); while (*(volatile int*)z < 3); __threadfence(); }
    __syncthreads();
    y[i] = z[1 + (i + 65) % 192] + s[63 - t];"""


def test_resident_blocks_are_ordered_by_their_own_barrier_and_no_further():
    assert run(GRID_BARRIER, blocks=3)[[0, 191]].tolist() == [66 + 64, 65 + 129]
    for right, wrong in [("__syncthreads( );", ""), ("< 3", "< 2"), ("y[i] =", "z[1 + i] =")]:
        assert finding(GRID_BARRIER.replace(right, wrong), blocks=3).kind == "race"


def test_a_lock_is_also_taken_in_the_other_order(capsys):
    body = """if (!t) { while (atomicCAS(z, 0, 1)); if (b) __threadfence(); else __threadfence( );
        *(volatile int*)y = b + 1; printf("%d", b); __threadfence(); atomicExch(z, 0); }"""
    assert (run(body, blocks=2)[0], capsys.readouterr().out) == (2, "01")
    assert finding(body.replace("__threadfence( )", ""), blocks=2).lacks_acquire


def test_live_threads_must_wait_at_one_call():
    body = """s[t] = x[t];
        if (t < n) { __syncthreads(); y[t] = s[63 - t]; }
        else { z[t] = 1; __syncthreads(); z[t + 64] = s[t - n]; }"""
    fault = finding(body)
    assert (fault.kind, "kernel.cu:6" in str(fault), "kernel.cu:7" in str(fault)) == (
        "barrier",
        1,
        1,
    )
    assert run(body.replace("z[t] = 1;", "return;"))[0] == 64
    assert run(body.replace("__syncthreads()", "__barrier_sync(0)"))[0] == 64


CLUSTER = """#define ARRIVE __cluster_barrier_arrive()
#define WAIT __cluster_barrier_wait()
#define PEER(rank) ((int*)__cluster_map_shared_rank(s, rank))
"""
SWAP = "s[t] = x[i]; ARRIVE; WAIT; y[i] = PEER(b % 2 ^ 1)[t]; ARRIVE ; WAIT ;"


def clustered(body, blocks=4):
    x, y = on_device(np.arange(1, 257, dtype="i4"), "cpu"), on_device(np.zeros(256, "i4"), "cpu")
    text = f"""{CLUSTER}
        __global__ void __cluster_dims__(2, 1, 1) k(int* x, int* y) {{
        __shared__ int s[64]; const int t = threadIdx.x, b = blockIdx.x, i = 64 * b + t;
        {body} }}"""
    with sanitizing():
        gpuops.Kernel(text, "k")((blocks,), (64,), (x, y))
    return y.get()


@pytest.mark.parametrize("order", ["forward", "reversed"])
def test_a_clusters_blocks_read_each_others_shared_memory(order):
    with launching(schedule=Schedule(order)):
        assert (clustered(SWAP) == (np.arange(256) ^ 64) + 1).all()


@pytest.mark.parametrize(
    ("right", "wrong", "kind", "words"),
    [
        ("ARRIVE; WAIT;", "", "fault", "rank 1, which has ended, or may not have started"),
        ("ARRIVE ; WAIT ;", "", "fault", "which has ended"),
        ("s[t] = x[i]; ARRIVE;", "ARRIVE; s[t] = x[i];", "race", "shared variable 's'"),
        ("ARRIVE;", "__cluster_barrier_arrive_relaxed();", "race", "shared variable 's'"),
        ("ARRIVE ;", "s[t] = 0; ARRIVE;", "race", "shared variable 's'"),
        ("^ 1)[t]", "^ 1)[t + 1]", "out-of-bounds", "block of rank"),
        ("b % 2 ^ 1", "b ^ 1", "out-of-bounds", "rank [23], which the cluster does not have"),
        ("ARRIVE;", "if (b) ARRIVE;", "barrier", "threads of the cluster never reach"),
    ],
)
def test_faults_of_distributed_shared_memory(right, wrong, kind, words):
    with pytest.raises(gpuops.KernelFault, match=words) as caught:
        clustered(SWAP.replace(right, wrong))
    assert caught.value.kind == kind


def test_cluster_scope_reaches_the_cluster_and_no_further():
    add = 'asm volatile("red.relaxed.cluster.add.s32 [%0], 1;" :: "l"(y + {}) : "memory");'
    assert clustered(add.format("b / 2"))[:2].tolist() == [128, 128]
    with pytest.raises(gpuops.KernelFault, match="scope must hold the other thread"):
        clustered(add.format("b % 2"))


def test_a_cluster_may_wait_for_a_later_one_between_its_barriers():
    body = """volatile int* flag = y + 255; int seen = b >= 2;
        if (i == 128) *flag = 7;
        while (!seen) {
            if (!i) s[0] = *flag;
            ARRIVE; WAIT; y[i] = seen = PEER(0)[0]; ARRIVE; WAIT;
        }"""
    assert (clustered(body)[:128] == 7).all()


def test_a_grid_is_whole_clusters():
    with pytest.raises(gpuops.KernelFault, match="no multiple of its cluster"):
        clustered(SWAP, blocks=3)
