"""Special registers, control flow, barriers and warp operations."""

import functools
import operator

import numpy as np
import pytest

from tests.helpers import builds_for_sm_90, kernel, on_device

ALL = 0xFFFFFFFF
VALUES = np.random.default_rng(0).integers(-(2**31), 2**31, 96).tolist()


def per_thread(body, threads=64, preamble="", options=()):
    """Runs one block. `body` has `t`, `lane` and the value `v`, and sets `r`."""
    probe = kernel(
        "const int* values, long long* out",
        f"""const int t = threadIdx.x, lane = t % 32; int v = values[t]; long long r = -1;
        {body}
        out[t] = r;""",
        preamble,
        options,
    )
    assert builds_for_sm_90(probe._source)
    out = on_device(np.full(threads, -2, np.int64))
    probe((1,), (threads,), (on_device(np.int32(VALUES)), out))
    return out.get().tolist()


def test_threads_and_blocks_in_three_dimensions():
    grid, block = (2, 3, 2), (5, 4, 3)
    out = on_device(np.full((*grid[::-1], *block[::-1], 2), -1, np.int32))
    kernel(
        "int* out",
        """int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        int i = b * blockDim.x * blockDim.y * blockDim.z + t;
        out[2 * i] = i + gridDim.z;
        asm("mov.u32 %0, %%laneid;" : "=r"(out[2 * i + 1]));""",
    )(grid, block, (out,))
    index = np.arange(12 * 60)
    assert out.get().reshape(-1, 2).T.tolist() == [list(index + 2), list(index % 60 % 32)]


@pytest.mark.parametrize("name", ["eq", "lt", "le", "gt", "ge"])
def test_lane_masks(name):
    body = f'unsigned m; asm("mov.u32 %0, %%lanemask_{name};" : "=r"(m)); r = m;'
    test = getattr(operator, name)
    assert per_thread(body) == [sum(test(i, t % 32) << i for i in range(32)) for t in range(64)]


@pytest.mark.parametrize("width", [32, 8])
@pytest.mark.parametrize(
    ("function", "source"),
    [
        ("__shfl_sync", lambda lane, n, width: lane // width * width + n % width),
        ("__shfl_up_sync", lambda lane, n, width: lane - n if lane % width >= n else lane),
        ("__shfl_down_sync", lambda lane, n, width: lane + n if lane % width + n < width else lane),
        # A lane may read from an earlier segment, but not from a later one.
        ("__shfl_xor_sync", lambda lane, n, w: lane ^ n if (lane ^ n) // w <= lane // w else lane),
    ],
)
def test_shuffles(function, source, width):
    results = per_thread(f"r = {function}({ALL}u, v, t * 5 % 19, {width});")
    assert results == [VALUES[t // 32 * 32 + source(t % 32, t * 5 % 19, width)] for t in range(64)]


def test_a_shuffle_tells_whether_its_source_was_in_range():
    body = """int ok; asm volatile("{ .reg .pred p; .reg .b32 d;"
        "shfl.sync.down.b32 d|p, %1, 30, 31, -1; selp.s32 %0, 1, 0, p; }" : "=r"(ok) : "r"(v));
        r = ok;"""
    assert per_thread(body, 32) == [1, 1] + [0] * 30


def test_halves_of_a_warp_shuffle_apart_and_at_their_own_pace():
    body = """unsigned half = lane < 16 ? 0xffff : 0xffff0000;
        for (int i = 0; i < (lane < 16 ? 1 : 3); ++i) v = __shfl_xor_sync(half, v, 1 << i);
        r = v;"""
    assert per_thread(body, 32) == [VALUES[t ^ (1 if t < 16 else 7)] for t in range(32)]


def warp_of(t, threads):
    return VALUES[t // 32 * 32 : min(t // 32 * 32 + 32, threads)]


def mask_of(flags):
    return sum(bool(flag) << lane for lane, flag in enumerate(flags))


@pytest.mark.parametrize(
    ("call", "model"),
    [
        ("__ballot_sync(m, v & 1)", lambda v, warp: mask_of(each & 1 for each in warp)),
        ("__all_sync(m, t != 3)", lambda v, warp: len(warp) < 32),
        ("__any_sync(m, t == 3)", lambda v, warp: len(warp) == 32),
        ("__uni_sync(m, t == 3)", lambda v, warp: len(warp) < 32),
        ("__activemask()", lambda v, warp: 2 ** len(warp) - 1),
        ("__match_any_sync(m, v & 3)", lambda v, warp: mask_of(e & 3 == v & 3 for e in warp)),
        (
            "__match_any_sync(m, (long long)(v & 1) << 40)",
            lambda v, warp: mask_of(each & 1 == v & 1 for each in warp),
        ),
        ("__match_all_sync(m, t == 3, &v)", lambda v, warp: 255 * (len(warp) < 32)),
        ("__reduce_add_sync(m, unsigned(v))", lambda v, warp: sum(warp) & ALL),
        ("__reduce_min_sync(m, v)", lambda v, warp: min(warp)),
        ("__reduce_max_sync(m, unsigned(v))", lambda v, warp: max(each & ALL for each in warp)),
        ("__reduce_xor_sync(m, v)", lambda v, warp: functools.reduce(operator.xor, warp) & ALL),
    ],
)
def test_votes_matches_and_reductions_in_a_full_and_a_partial_warp(call, model):
    results = per_thread(f"unsigned m = t < 32 ? {ALL}u : 0xff; r = {call};", 40)
    assert results == [model(VALUES[t], warp_of(t, 40)) for t in range(40)]


def test_one_lane_is_elected():
    body = """int leader, won; asm volatile("{ .reg .pred p; elect.sync %0|p, 0xffffffff;"
        "selp.s32 %1, 1, 0, p; }" : "=r"(leader), "=r"(won));
        r = won == (lane == __shfl_sync(0xffffffff, leader, 0)) ? won : -9;"""
    assert sorted(per_thread(body)) == [0] * 62 + [1] * 2


def test_lanes_that_have_exited_are_not_waited_for():
    body = f"if (t % 2 || t >= 32) return; __syncthreads(); r = __ballot_sync({ALL}u, true);"
    assert per_thread(body) == [0x55555555, -2] * 16 + [-2] * 32


def test_barriers_in_a_loop_order_shared_memory():
    body = """__shared__ int ring[96]; ring[t] = v;
        for (int i = 0; i < 5; ++i) {
            __syncthreads(); int next = ring[(t + 7) % 96]; __syncthreads(); ring[t] = next;
        }
        r = ring[t];"""
    assert per_thread(body, 96) == [VALUES[(t + 35) % 96] for t in range(96)]


def test_syncwarp_orders_shared_memory():
    body = "__shared__ int s[64]; s[t] = v; __syncwarp(); r = s[t ^ 31];"
    assert per_thread(body) == [VALUES[t ^ 31] for t in range(64)]


def test_barriers_that_count_and_vote():
    body = """r = __syncthreads_count(t % 3 == 0) * 10000
        + __syncthreads_and(t < 70) * 1000 + __syncthreads_and(t < 69) * 100
        + __syncthreads_or(t == 69) * 10 + __syncthreads_or(t < 0);"""
    assert per_thread(body, 70) == [241010] * 70


def test_a_named_barrier_holds_only_the_warps_that_it_counts():
    body = """__shared__ int s[96]; s[t] = v;
        if (t >= 32) { asm volatile("bar.sync 1, 64;" ::: "memory"); r = s[127 - t]; }
        __syncthreads();"""
    assert per_thread(body, 96) == [-1] * 32 + [VALUES[127 - t] for t in range(32, 96)]


def test_a_named_barrier_counts_only_the_threads_that_it_releases():
    body = """int n; asm volatile("{ .reg .pred p; setp.ge.s32 p, %1, 0;"
        "bar.red.popc.u32 %0, 1, 32, p; }" : "=r"(n) : "r"(t)); r = n;"""
    assert per_thread(body, 96) == [32] * 96


@pytest.mark.parametrize("poll", ["*(volatile int*)&flag", "atomicAdd(&flag, 0)"])
@pytest.mark.parametrize("writer", [1, 40])
def test_a_thread_may_spin_until_a_later_one_writes(writer, poll):
    body = f"""__shared__ int flag; if (t == 0) flag = 0; __syncthreads();
        if (t == {writer}) atomicExch(&flag, 7);
        if (t == 0) while (!(r = {poll}));"""
    assert per_thread(body) == [7] + [-1] * 63


def test_128_bit_division_which_mixes_borrows_with_carries():
    body = "__int128 big = (__int128)v << 70 | t; r = big / ((__int128)(t + 3) << 45) + big % 7;"
    expected = []
    for t, v in enumerate(VALUES[:64]):
        size, sign = abs(v << 70 | t), -1 if v < 0 else 1
        expected.append(sign * (size // (t + 3 << 45) + size % 7))
    assert per_thread(body, options=("--device-int128",)) == expected


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_calls_pass_structs_and_may_wait(options):
    preamble = """struct Pair { char low; long long high[2]; };
        __device__ __noinline__ Pair swap_with_mirror(Pair own) {
            __shared__ Pair all[64];
            all[threadIdx.x] = own; __syncthreads(); own = all[63 - threadIdx.x]; __syncthreads();
            return own;
        }"""
    body = """Pair a = swap_with_mirror({char(t), {v, 1}}), b = swap_with_mirror(a);
        r = a.low + a.high[0] + 1000 * b.low;"""
    expected = [63 - t + VALUES[63 - t] + 1000 * t for t in range(64)]
    assert per_thread(body, 64, preamble, options) == expected


def test_jump_tables():
    body = """asm volatile("{ table: .branchtargets A, B, C; brx.idx %1, table;"
        "A: mov.s64 %0, 10; bra END; B: mov.s64 %0, 20; bra END; C: mov.s64 %0, 30; END: }"
        : "=l"(r) : "r"(t % 3));"""
    assert per_thread(body, 6) == [10, 20, 30] * 2
