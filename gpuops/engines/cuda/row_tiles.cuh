// A long row in one pass. It needs the types of look_back.cu, and blocks of WARPS warps along y.
#pragma once

#include "look_back.cuh"

using Node = Published<Real>;

// One warp calls it, with its tile's total. The tree's radix is 32, and each lane awaits one node.
// The last of each 32 publishes their parent.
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

// A warp takes PACKS runs of a pack for each lane, and holds them in registers while it waits.
__device__ void scan_tile(Out* out, Node* nodes, const T* x, Real sign_bit, const Axis& axis,
                          const Jobs& jobs) {
    __shared__ Real of_warps[WARPS];

    const auto place = jobs.locate(take_ticket(&nodes->flag));
    x += place.offsets[SOURCE];
    out += place.offsets[TARGET];
    const int length = min(axis.segment, axis.length - place.offsets[START]);
    const auto first_of = [](int p) { return int((threadIdx.y * PACKS + p) * WARP + threadIdx.x) * PACK_LANES; };

    gpuops::Pack<T, PACK_LANES> packs[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        packs[p].whole = {};  // what lies past the end reaches no result
        const int first = first_of(p);
        if (first + PACK_LANES <= length) {
            packs[p].load(x + first * axis.x_stride);
        } else {
#pragma unroll
            for (int lane = 0; lane < PACK_LANES - 1; ++lane) {
                if (first + lane < length) packs[p].lanes[lane] = x[first + lane];
            }
        }
    }

    Real starts[PACKS], carried = NOTHING;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        Real sum = NOTHING;
#pragma unroll
        for (int lane = 0; lane < PACK_LANES; ++lane) sum += widened(packs[p].lanes[lane], sign_bit);
        starts[p] = carry_over_team(sum, carried);
    }
    if (threadIdx.x == 0) of_warps[threadIdx.y] = carried;
    __syncthreads();

    if (threadIdx.y == 0) {
        const bool has_warp = threadIdx.x < blockDim.y;
        Real total = NOTHING;
        const Real start = carry_over_team(has_warp ? of_warps[threadIdx.x] : NOTHING, total);
        Node* const tree = nodes + 1 + place.offsets[TREE];
        const Real before = look_back(tree, jobs.dimensions[0].extent, place.column, total);
        if (has_warp) of_warps[threadIdx.x] = before + start;
    }
    __syncthreads();

#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const int first = first_of(p);
        const Real start = of_warps[threadIdx.y] + starts[p];
        gpuops::Pack<Out, PACK_LANES> results;
        Real sum = NOTHING;
#pragma unroll
        for (int lane = 0; lane < PACK_LANES; ++lane) {
            results.lanes[lane] = Out(start + (sum += widened(packs[p].lanes[lane], sign_bit)));
        }
        if (first + PACK_LANES <= length) {
            results.store(out + first * axis.out_stride);
        } else {
#pragma unroll
            for (int lane = 0; lane < PACK_LANES - 1; ++lane) {
                if (first + lane < length) out[first + lane] = results.lanes[lane];
            }
        }
    }
}
