// What scans in one pass share: a block scans a tile, and looks back for the sum of those before.
//
// Decoupled look-back usually stops at whichever earlier tile has finished, so the order of a float
// sum depends on timing. Here it is fixed. Sums are published in a tree, and a tile adds up the
// nodes that the digits of its number name, at each level. A node waits only for lower ones, so no
// chain of waits is longer than the tree is high.
#pragma once

#include "scan.cuh"

using gpuops::WARP;
constexpr int WARPS = THREADS / WARP;

// The host zeroes these. The first counts tickets, and the trees follow it, level by level.
template <class Sum>
struct Published {
    Sum sum;
    unsigned flag;

    __device__ void publish(Sum value) {
        sum = value;
        asm volatile("st.release.gpu.u32 [%0], 1;" ::"l"(&flag) : "memory");
    }

    __device__ Sum await() const {
        unsigned is_ready;
        do {
            asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(is_ready) : "l"(&flag) : "memory");
        } while (!is_ready);
        return sum;
    }
};

// Tiles go by ticket, so a block waits only for blocks that have started, in any order.
__device__ unsigned take_ticket(unsigned* counter) {
    __shared__ unsigned ticket;
    if (threadIdx.x == 0 && threadIdx.y == 0) ticket = atomicAdd(counter, 1);
    __syncthreads();
    return ticket;
}
