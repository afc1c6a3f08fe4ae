// A team of at most a warp scans one segment of a row. It needs the types of scan.cu.
//
// Where each thread has a row of its own, a row of several segments is reduce-then-scan: their
// totals, a scan of those, and the results. Other long rows go to look_back.cuh.
#pragma once

#include "batches.cuh"
#include "pack.cuh"
#include "sum.cuh"
#include "team.cuh"
#include "walk.cuh"

constexpr int LANES = 16 / sizeof(Out);
constexpr Real NOTHING = Real(-0.0);  // unlike +0, it leaves a -0 as it is

using Jobs = gpuops::Walk<Index, 4>;
enum { SOURCE, TARGET, TOTAL, START };

struct Axis {
    Index length, segment, x_stride, out_stride;
    Index rows;      // the totals lie segment by segment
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

struct Segment {
    Out* out;             // null in the first step
    Real* total;          // null in the last
    const Real* earlier;  // the sum of the row's earlier segments, or null
    const T* x;
    Real sign_bit;
    const Axis& axis;
    Index length;

    __device__ Segment(Out* outs, Real* totals, const T* xs, const Real* running, Real sign_bit,
                       const Axis& axis, const Jobs& jobs, Index job)
        : sign_bit(sign_bit), axis(axis) {
        const auto place = jobs.locate(job);
        const Index* at = place.offsets;
        out = outs ? outs + at[TARGET] : nullptr;
        total = totals ? totals + at[TOTAL] : nullptr;
        earlier = running && at[START] ? running + (at[TOTAL] - axis.rows) : nullptr;
        x = xs + at[SOURCE];
        length = min(axis.segment, axis.length - at[START]);
    }

    // Scans the elements from `first` to `end`, a pack for each member at a time.
    template <int Lanes>
    __device__ void scan_packs(Index first, Index end, Real before, Real& carried) const {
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
            const Real start = before + carry_over_team(own < end ? sum : NOTHING, carried);

            gpuops::Pack<Out, Lanes> results;
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) results.lanes[lane] = Out(start + sums[lane]);
            if (out && own < end) results.store(out + own * axis.out_stride);
        };
        gpuops::in_batches<Index>(first, blockDim.x * Lanes, end, load, use);
    }

    __device__ void scan_row() const {
        const Index in_vectors = axis.is_dense ? length / LANES * LANES : 0;
        const Real before = earlier ? *earlier : NOTHING;
        Real carried = NOTHING;
        scan_packs<LANES>(0, in_vectors, before, carried);
        scan_packs<1>(in_vectors, length, before, carried);
        if (total && threadIdx.x == 0) *total = carried;
    }

    // One thread walks down a vector of neighbouring rows.
    __device__ void scan_columns() const {
        Real before[LANES], carried[LANES];
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            before[lane] = earlier ? earlier[lane] : NOTHING;
            carried[lane] = NOTHING;
        }
        const auto load = [&](Index i) {
            gpuops::Pack<T, LANES> pack;
            pack.load(x + i * axis.x_stride);
            return pack;
        };
        const auto use = [&](const gpuops::Pack<T, LANES>& pack, Index i) {
            gpuops::Pack<Out, LANES> results;
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                carried[lane] += widened(pack.lanes[lane], sign_bit);
                results.lanes[lane] = Out(before[lane] + carried[lane]);
            }
            if (out) results.store(out + i * axis.out_stride);
        };
        gpuops::in_batches<Index>(0, 1, length, load, use);
#pragma unroll
        for (int lane = 0; total && lane < LANES; ++lane) total[lane] = carried[lane];
    }
};
