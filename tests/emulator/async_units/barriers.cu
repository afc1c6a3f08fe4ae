// What sm_80 has too.
#include "units.cuh"

// Warp 1 leaves after the first round. Thread 0 counts twice in each.
__global__ void rounds(int* y, int* pending) {
    __shared__ Mbarrier barrier;
    __shared__ int values[2][64];
    if (threadIdx.x == 0) init(&barrier, 65);
    __syncthreads();
    for (int round = 0; round < 3; round++) {
        values[round % 2][threadIdx.x] = 100 * round + threadIdx.x;
        if (threadIdx.x == 0) {
            asm volatile("{ .reg .b64 s; mbarrier.arrive.noComplete.shared.b64 s, [%1], 1;"
                         "mbarrier.pending_count.b64 %0, s; }"
                         : "=r"(pending[round]) : SHARED(&barrier) : "memory");
        }
        if (round == 0) __syncthreads();
        if (threadIdx.x >= 32) {
            RUN("mbarrier.arrive_drop.shared.b64 _, [%0];", SHARED(&barrier));
            return;
        }
        RUN("{ .reg .b64 s; .reg .pred p; mbarrier.arrive.shared.b64 s, [%0];"
            "again: mbarrier.test_wait.shared.b64 p, [%0], s; @!p bra again; }", SHARED(&barrier));
        y[32 * round + threadIdx.x] = values[round % 2][(round ? 31 : 63) - threadIdx.x];
    }
}

enum Tracking { COUNTED, ADDED, UNTRACKED };

__global__ void tracked_copies(const int* x, int* y, int how) {
    __shared__ Mbarrier barrier;
    __shared__ int tile[64];
    if (threadIdx.x == 0) init(&barrier, 64);
    __syncthreads();
    x += threadIdx.x;
    RUN("cp.async.ca.shared.global [%0], [%1], 4;", SHARED(tile + threadIdx.x), "l"(x));  // COPY
    if (how == COUNTED) RUN("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", SHARED(&barrier));
    if (how == ADDED) RUN("cp.async.mbarrier.arrive.shared.b64 [%0];", SHARED(&barrier));
    if (how != COUNTED) arrive(&barrier);
    wait(&barrier, 0);
    y[threadIdx.x] = tile[63 - threadIdx.x];  // READ
}

// One thread waits, while the other warps go round a barrier of their own for a long time.
__global__ void slow_arrival(int* y, int rounds) {
    __shared__ Mbarrier barrier;
    if (threadIdx.x == 0) init(&barrier, 32);
    __syncthreads();
    if (threadIdx.x < 32) {
        wait(&barrier, 0);
        *y = rounds;
    } else {
        for (int round = 0; round < rounds; round++) RUN("bar.sync 1, 32;");
        arrive(&barrier);
    }
}

__global__ void counts(int expected, int arrivals) {
    __shared__ Mbarrier barrier;
    init(&barrier, expected);
    RUN("{ .reg .b64 s; mbarrier.arrive.noComplete.shared.b64 s, [%0], %1; }",
        SHARED(&barrier), "r"(arrivals));
}

__global__ void crowded(int count) {
    __shared__ Mbarrier barriers[5000];
    for (int i = 0; i < count; i++) init(barriers + i, 1);
}
