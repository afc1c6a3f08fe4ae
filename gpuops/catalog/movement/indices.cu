// What take and scatter_add do with their indices, for any dtype. indices.py fills in the fields.
#include "integers.cuh"
#include "walk.cuh"

using Index = $Index;
constexpr int THREADS = $threads;

// Counts each index from the front, and raises the flag if one is out of range.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(Index* positions, const void* indices, IntegerType type, int* is_bad, Index extent,
      const __grid_constant__ gpuops::Walk<Index, 2> walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    const auto place = walk.locate(item);
    const long long given = type.read(indices, place.offsets[1]);
    const unsigned long long position = given < 0 ? given + extent : given;
    if (position < extent) positions[place.offsets[0]] = position;
    else atomicOr(is_bad, 1);
}

// For each target, how many of its row's `count` sorted positions are below it. The walk's
// operands are `starts`, the row in `sorted`, and the target.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_starts(Index* __restrict__ starts, const Index* __restrict__ sorted, Index count, Index stride,
               const __grid_constant__ gpuops::Walk<Index, 3> walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    const auto place = walk.locate(item);
    Index below = 0, at_most = count;
    while (below < at_most) {
        const Index middle = below + (at_most - below) / 2;
        if (sorted[place.offsets[1] + middle * stride] < place.offsets[2]) below = middle + 1;
        else at_most = middle;
    }
    starts[place.offsets[0]] = below;
}
