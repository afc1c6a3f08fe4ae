// A team of at most a warp scans a whole row. It needs the types of scan.cu.
// Long rows, and those too few to fill a GPU, go to look_back.cuh.
#pragma once

#include "batches.cuh"
#include "pack.cuh"
#include "sum.cuh"
#include "team.cuh"
#include "walk.cuh"

constexpr int LANES = 16 / sizeof(Out);
constexpr Real NOTHING = Real(-0.0);  // unlike +0, it leaves a -0 as it is

using Jobs = gpuops::Walk<Index, 4>;
enum { SOURCE, TARGET, TREE, START };  // the last two are for the tiles of a row

struct Axis {
    Index length, segment, x_stride, out_stride;
    Index is_dense;  // whether a row may move in vectors
};

// A Kogge-Stone scan by warp shuffles: each member gets the sum of the members up to itself.
__device__ Real scan_over_team(Real own) {
#pragma unroll 1
    for (int step = 1; step < blockDim.x; step *= 2) {
        const Real earlier = __shfl_up_sync(gpuops::team_mask(), own, step, blockDim.x);
        if (threadIdx.x >= step) own += earlier;
    }
    return own;
}

// Gives each member the sum of all that comes before its own, and adds the team's to `carried`.
__device__ Real carry_over_team(Real own, Real& carried) {
    const unsigned mask = gpuops::team_mask();
    const Real sum = scan_over_team(own), neighbour = __shfl_up_sync(mask, sum, 1, blockDim.x);
    const Real start = threadIdx.x ? carried + neighbour : carried;
    carried += __shfl_sync(mask, sum, blockDim.x - 1, blockDim.x);
    return start;
}

// A row, or a vector of neighbouring ones.
struct Line {
    Out* out;
    const T* x;
    Real sign_bit;
    const Axis& axis;

    // Scans the elements from `first` to `end`, a pack for each member at a time.
    template <int Lanes>
    __device__ void scan_packs(Index first, Index end, Real& carried) const {
        const auto load = [&](Index tile) {
            const Index own = tile + threadIdx.x * Lanes;
            gpuops::Pack<T, Lanes> pack;
            if (own < end) pack.load(x + own * axis.x_stride);
            return pack;
        };
        const auto use = [&](const gpuops::Pack<T, Lanes>& pack, Index tile) {
            const Index own = tile + threadIdx.x * Lanes;
            Real sums[Lanes], sum = NOTHING;
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) sums[lane] = sum += widened(pack.lanes[lane], sign_bit);
            const Real start = carry_over_team(own < end ? sum : NOTHING, carried);

            gpuops::Pack<Out, Lanes> results;
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) results.lanes[lane] = Out(start + sums[lane]);
            if (own < end) results.store(out + own * axis.out_stride);
        };
        gpuops::in_batches<Index>(first, blockDim.x * Lanes, end, load, use);
    }

    __device__ void scan_row() const {
        const Index in_vectors = axis.is_dense ? axis.length / LANES * LANES : 0;
        Real carried = NOTHING;
        scan_packs<LANES>(0, in_vectors, carried);
        scan_packs<1>(in_vectors, axis.length, carried);
    }

    // One thread walks down a vector of neighbouring rows.
    __device__ void scan_columns() const {
        Real carried[LANES];
#pragma unroll
        for (Real& sum : carried) sum = NOTHING;
        const auto load = [&](Index i) {
            gpuops::Pack<T, LANES> pack;
            pack.load(x + i * axis.x_stride);
            return pack;
        };
        const auto use = [&](const gpuops::Pack<T, LANES>& pack, Index i) {
            gpuops::Pack<Out, LANES> results;
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                results.lanes[lane] = Out(carried[lane] += widened(pack.lanes[lane], sign_bit));
            }
            results.store(out + i * axis.out_stride);
        };
        gpuops::in_batches<Index>(0, 1, axis.length, load, use);
    }
};
