// Long columns in one pass. A tile has blockDim.x packs of neighbouring columns, up to a warp of
// them, and blockDim.y threads go down each. It needs the types of look_back.cu.
#pragma once

#include "look_back.cuh"

// One for each column of a pack. Several move in vectors.
struct alignas(PACK_LANES > 1 ? 16 : sizeof(Real)) Sums {
    Real at[PACK_LANES];

    static __device__ Sums nothing() {
        Sums sums;
#pragma unroll
        for (Real& sum : sums.at) sum = NOTHING;
        return sums;
    }

    __device__ Sums operator+(Sums other) const {
#pragma unroll
        for (int lane = 0; lane < PACK_LANES; ++lane) other.at[lane] += at[lane];
        return other;
    }

    __device__ Sums from_lane_below(int distance) const {
        return gpuops::shuffled(*this, [=](unsigned word) { return __shfl_up_sync(~0u, word, distance); });
    }
};

using Node = Published<Sums>;

__device__ int own_warp() { return (threadIdx.y * blockDim.x + threadIdx.x) / WARP; }
__device__ int own_lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % WARP; }

// Whether this is its columns' last thread in the warp, which speaks for the warp.
__device__ bool ends_warp() { return own_lane() + blockDim.x >= WARP; }

// Adds up what the first `count` warps hold for this thread's columns. The whole block calls it.
__device__ Sums sum_of_warps(Sums own, int count) {
    __shared__ Sums of_warps[WARPS][WARP];
    if (ends_warp()) of_warps[own_warp()][threadIdx.x] = own;
    __syncthreads();
    Sums sums = Sums::nothing();
#pragma unroll 1
    for (int warp = 0; warp < count; ++warp) sums = sums + of_warps[warp][threadIdx.x];
    __syncthreads();  // the next call writes there again
    return sums;
}

// The sum of all that comes before a thread's own elements in the tile.
__device__ Sums carry_down_tile(Sums own) {
#pragma unroll 1
    for (int step = blockDim.x; step < WARP; step *= 2) {
        const Sums earlier = own.from_lane_below(step);
        if (own_lane() >= step) own = earlier + own;
    }
    const Sums in_warp = own.from_lane_below(blockDim.x), of_warps = sum_of_warps(own, own_warp());
    return own_lane() < blockDim.x ? of_warps : of_warps + in_warp;
}

// The tree's radix is WARPS, and each warp awaits one node. Neighbouring columns' nodes lie side by
// side. `level` is null past the last column, and only the last threads' `total` is the tile's.
__device__ Sums look_back(Node* level, Index columns, Index nodes, Index own, Sums total) {
    Sums before = Sums::nothing();
    bool publishes = level && threadIdx.y == blockDim.y - 1;
#pragma unroll 1
    for (Index first = 0;; first += nodes, nodes /= WARPS, own /= WARPS) {
        if (publishes) level[(first + own) * columns].publish(total);
        if (own == 0) return before;
        const int digit = own % WARPS;
        Sums sibling = Sums::nothing();
        if (level && ends_warp() && own_warp() < digit) sibling = level[(first + own - digit + own_warp()) * columns].await();
        const Sums siblings = sum_of_warps(sibling, digit);
        before = before + siblings;
        total = total + siblings;
        publishes &= digit == WARPS - 1;
    }
}

// A job is a pack of columns. A thread holds PACKS of it in registers while it waits.
__device__ void scan_tile(Out* out, Node* nodes, const T* x, Real sign_bit, const Axis& axis,
                          const Jobs& jobs) {
    const unsigned ticket = take_ticket(&nodes->flag), across = (jobs.count - 1) / blockDim.x + 1;
    const Index tile = ticket / across, column = Index(ticket % across) * blockDim.x + threadIdx.x;
    const bool is_used = column < jobs.count;
    const auto place = jobs.locate(is_used ? column : 0);
    const Index first = tile * axis.segment + threadIdx.y * PACKS;
    const int count = is_used ? min(axis.length - first, Index(PACKS)) : 0;

    gpuops::Pack<T, PACK_LANES> packs[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        packs[p].whole = {};  // what lies past the end reaches no result
        if (p < count) packs[p].load(x + (place.offsets[SOURCE] + (first + p) * axis.x_stride));
    }
    const auto add = [&](Sums& sums, int p) {
#pragma unroll
        for (int lane = 0; lane < PACK_LANES; ++lane) sums.at[lane] += widened(packs[p].lanes[lane], sign_bit);
    };
    Sums own = Sums::nothing();
#pragma unroll
    for (int p = 0; p < PACKS; ++p) add(own, p);

    const Sums in_tile = carry_down_tile(own);
    const Index tiles = (axis.length - 1) / axis.segment + 1;
    Node* const tree = is_used ? nodes + 1 + column : nullptr;
    Sums running = look_back(tree, jobs.count, tiles, tile, in_tile + own) + in_tile;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        add(running, p);
        gpuops::Pack<Out, PACK_LANES> results;
#pragma unroll
        for (int lane = 0; lane < PACK_LANES; ++lane) results.lanes[lane] = Out(running.at[lane]);
        if (p < count) results.store(out + (place.offsets[TARGET] + (first + p) * axis.out_stride));
    }
}
