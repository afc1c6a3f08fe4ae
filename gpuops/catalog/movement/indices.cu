// What take and scatter_add do with their indices, for any dtype. indices.py fills in the fields.
#include "walk.cuh"

using Index = $Index;
constexpr int THREADS = $threads;

template <class Signed, class Unsigned>
__device__ long long widened(const void* indices, Index offset, bool is_signed) {
    const Unsigned bits = static_cast<const Unsigned*>(indices)[offset];
    return is_signed ? (long long)Signed(bits) : (long long)bits;
}

// Counts each index from the front, and raises the flag if one is out of range.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(Index* positions, const void* indices, int bytes, bool is_signed, int* is_bad, Index extent,
      const __grid_constant__ gpuops::Walk<Index, 2> walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    const auto place = walk.locate(item);
    const Index offset = place.offsets[1];
    const long long given = bytes == 1   ? widened<signed char, unsigned char>(indices, offset, is_signed)
                            : bytes == 2 ? widened<short, unsigned short>(indices, offset, is_signed)
                            : bytes == 4 ? widened<int, unsigned>(indices, offset, is_signed)
                                         : static_cast<const long long*>(indices)[offset];
    const unsigned long long position = is_signed && given < 0 ? given + extent : given;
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
