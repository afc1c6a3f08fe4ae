// take, once indices.cu has made positions of the indices. taking.py fills in the fields.
#include "pack.cuh"
#include "walk.cuh"

using Index = $Index;
using Word = gpuops::Word<$bytes>::type;
constexpr int THREADS = $threads, UNROLL = $unroll;

// The walk's operands are out, x with no stride along the axis, and the positions.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(Word* __restrict__ out, const Word* __restrict__ x, const Index* __restrict__ positions,
      Index axis_stride, const __grid_constant__ gpuops::Walk<Index, 3> walk) {
    const Index first = Index(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x;
    Index items[UNROLL];
    gpuops::Place<Index, 3> places[UNROLL];
    Word words[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) items[u] = min(first + u * THREADS, walk.count - 1);
    walk.locate(items, places);
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
        words[u] = x[places[u].offsets[1] + positions[places[u].offsets[2]] * axis_stride];
    }
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
        if (first + u * THREADS < walk.count) out[places[u].offsets[0]] = words[u];
    }
}
