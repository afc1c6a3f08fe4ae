// A long row's scan in one pass: a block scans a tile, and looks back for the sum of those before.
// It needs the types of look_back.cu, and blocks of THREADS / WARP warps along y.
//
// Decoupled look-back usually stops at whichever earlier tile has finished, so the order of a float
// sum depends on timing. Here it is fixed. Sums are published in a tree of radix 32, and a tile adds
// up the nodes that the digits of its number name: one for each lane, at each level. A node waits
// only for lower ones, so no chain of waits is longer than the tree is high.
#pragma once

#include "scan.cuh"

using gpuops::WARP;

// The host zeroes these. Each row has its tree, level by level, after a node that counts tickets.
struct Node {
    Real sum;
    unsigned flag;

    __device__ void publish(Real value) {
        sum = value;
        asm volatile("st.release.gpu.u32 [%0], 1;" ::"l"(&flag) : "memory");
    }

    __device__ Real await() const {
        unsigned is_ready;
        do {
            asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(is_ready) : "l"(&flag) : "memory");
        } while (!is_ready);
        return sum;
    }
};

// One warp calls it, with its tile's total. The last of each 32 nodes publishes their parent.
__device__ Real look_back(Node* level, Index nodes, Index own, Real total) {
    Real before = NOTHING;
#pragma unroll 1
    for (bool publishes = true;; level += nodes, nodes /= WARP, own /= WARP) {
        if (publishes && threadIdx.x == 0) level[own].publish(total);
        if (own == 0) return before;
        const int digit = own % WARP;
        Real siblings = threadIdx.x < digit ? level[own - digit + threadIdx.x].await() : NOTHING;
        siblings = gpuops::combine_over_lanes(siblings, WARP, [](Real a, Real b) { return a + b; });
        before += siblings;
        total += siblings;
        publishes &= digit == WARP - 1;
    }
}

// A warp takes `Packs` runs of a pack for each lane, and holds them in registers while it waits.
template <int Lanes, int Packs>
__device__ void scan_tile(Out* out, Node* nodes, const T* x, Real sign_bit, const Axis& axis,
                          const Jobs& jobs) {
    __shared__ unsigned ticket;
    __shared__ Real of_warps[THREADS / WARP];

    // Tiles go by ticket, so a block waits only for blocks that have started, in any order.
    if (threadIdx.x == 0 && threadIdx.y == 0) ticket = atomicAdd(&nodes->flag, 1);
    __syncthreads();
    const auto place = jobs.locate(ticket);
    x += place.offsets[SOURCE];
    out += place.offsets[TARGET];
    const int length = min(axis.segment, axis.length - place.offsets[START]);
    const auto first_of = [](int p) { return int((threadIdx.y * Packs + p) * WARP + threadIdx.x) * Lanes; };

    gpuops::Pack<T, Lanes> packs[Packs];
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
        packs[p].whole = {};  // what lies past the end reaches no result
        const int first = first_of(p);
        if (first + Lanes <= length) {
            packs[p].load(x + first * axis.x_stride);
        } else {
#pragma unroll
            for (int lane = 0; lane < Lanes - 1; ++lane) {
                if (first + lane < length) packs[p].lanes[lane] = x[first + lane];
            }
        }
    }

    Real starts[Packs], carried = NOTHING;
#pragma unroll
    for (int p = 0; p < Packs; ++p) {
        Real sum = NOTHING;
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) sum += widened(packs[p].lanes[lane], sign_bit);
        starts[p] = carry_over_team(sum, carried);
    }
    if (threadIdx.x == 0) of_warps[threadIdx.y] = carried;
    __syncthreads();

    if (threadIdx.y == 0) {
        const bool has_warp = threadIdx.x < blockDim.y;
        Real total = NOTHING;
        const Real start = carry_over_team(has_warp ? of_warps[threadIdx.x] : NOTHING, total);
        Node* const tree = nodes + 1 + place.offsets[TOTAL];
        const Real before = look_back(tree, jobs.dimensions[0].extent, place.column, total);
        if (has_warp) of_warps[threadIdx.x] = before + start;
    }
    __syncthreads();

#pragma unroll
    for (int p = 0; p < Packs; ++p) {
        const int first = first_of(p);
        const Real start = of_warps[threadIdx.y] + starts[p];
        gpuops::Pack<Out, Lanes> results;
        Real sum = NOTHING;
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) {
            results.lanes[lane] = Out(start + (sum += widened(packs[p].lanes[lane], sign_bit)));
        }
        if (first + Lanes <= length) {
            results.store(out + first * axis.out_stride);
        } else {
#pragma unroll
            for (int lane = 0; lane < Lanes - 1; ++lane) {
                if (first + lane < length) out[first + lane] = results.lanes[lane];
            }
        }
    }
}
