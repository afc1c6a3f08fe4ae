// pad: each thread finds where its part of the result comes from. padding.py fills in the fields.
#include "pack.cuh"
#include "team.cuh"
#include "walk.cuh"

using Index = $Index;
using Unsigned = unsigned $Index;
using Word = $Word;
constexpr int THREADS = $threads, UNROLL = $unroll, LANES = sizeof(uint4) / sizeof(Word);

enum class Mode : int { constant, reflect, edge };
// What a dimension of the walk holds in place of its operands' strides.
enum Field { OUT_STRIDE, X_STRIDE, X_EXTENT, WIDTH_BEFORE, FIELDS };
using Walk = gpuops::Walk<Index, FIELDS>;

// For a coordinate outside [0, extent).
__device__ Index fold(Index coordinate, Index extent, Mode mode) {
    if (mode != Mode::reflect || extent == 1) return coordinate < 0 ? 0 : extent - 1;
    const Unsigned period = 2 * Unsigned(extent - 1);
    const Unsigned phase = Unsigned(coordinate < 0 ? -coordinate : coordinate) % period;
    return min(phase, period - phase);
}

// An element of the result, followed back to x through one dimension after another.
struct Trace {
    Index rest, target = 0, source = 0;
    bool is_constant = false;

    // Gives the coordinate, counted from x's first element and not yet folded.
    __device__ Index through(const Walk::Dimension& dimension, Mode mode) {
        const Index* fields = dimension.strides;
        const Index quotient = dimension.quotient(rest), padded = rest - quotient * dimension.extent;
        const Index coordinate = padded - fields[WIDTH_BEFORE];
        const bool is_border = coordinate < 0 || coordinate >= fields[X_EXTENT];
        rest = quotient;
        target += padded * fields[OUT_STRIDE];
        source += (is_border ? fold(coordinate, fields[X_EXTENT], mode) : coordinate) * fields[X_STRIDE];
        is_constant |= is_border && mode == Mode::constant;
        return coordinate;
    }

    __device__ void from(int first, const Walk& walk, Mode mode) {
#pragma unroll 1
        for (int d = first; d < walk.rank; ++d) through(walk.dimensions[d], mode);
    }
};

// For any strides.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(Word* __restrict__ out, const Word* __restrict__ x, Word value, Mode mode,
      const __grid_constant__ Walk walk) {
    const Index first = Index(blockIdx.x) * (THREADS * UNROLL) + threadIdx.x;
    Trace traces[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) traces[u].rest = min(first + u * THREADS, walk.count - 1);
#pragma unroll 1
    for (int d = 0; d < walk.rank; ++d) {
#pragma unroll
        for (Trace& trace : traces) trace.through(walk.dimensions[d], mode);
    }

    Word words[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) words[u] = traces[u].is_constant ? value : x[traces[u].source];
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
        if (first + u * THREADS < walk.count) out[traces[u].target] = words[u];
    }
}

// The 16 bytes that start `skipped` bytes into `low`, and go on in `high`.
__device__ uint4 realigned(uint4 low, uint4 high, int skipped) {
    unsigned w[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; ++i) w[i] = skipped & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < 5; ++i) w[i] = skipped & 4 ? w[i + 1] : w[i];
    const auto word = [&](int i) { return __funnelshift_r(w[i], w[i + 1], skipped % 4 * 8); };
    return {word(0), word(1), word(2), word(3)};
}

// For contiguous, aligned tensors, of which x holds `vectors` whole vectors. A thread stores one
// vector of the result. Borders shift the rows, so its source straddles two of x's vectors: it
// loads the first, and the next lane has mostly loaded the second. Vectors that touch a row's end
// are queued, and the block then moves their elements together, which keeps its warps full.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_vectors(Word* __restrict__ out, const Word* __restrict__ x, Word value, Mode mode,
                const __grid_constant__ Walk walk, Index vectors) {
    __shared__ Index queue[THREADS];
    __shared__ int queued;
    if (threadIdx.x == 0) queued = 0;
    __syncthreads();

    const Index first = (Index(blockIdx.x) * THREADS + threadIdx.x) * LANES;
    const auto& row = walk.dimensions[0];
    Trace outer{min(first, walk.count - 1)};
    const Index column = outer.through(row, mode), extent = row.strides[X_EXTENT];
    outer.is_constant = false;
    outer.from(1, walk, mode);

    const bool is_in_one_row = first < walk.count && column + row.strides[WIDTH_BEFORE] + LANES <= row.extent;
    const bool is_beside_x = mode == Mode::constant && (column + LANES <= 0 || column >= extent);
    const bool fills = is_in_one_row && (outer.is_constant || is_beside_x);
    const Index vector = outer.source / LANES;
    const int skipped = outer.source % LANES;
    const bool copies = is_in_one_row && !fills && column >= 0 && column + LANES <= extent &&
                        vector + (skipped > 0) < vectors;

    const uint4* const source = reinterpret_cast<const uint4*>(x);
    const uint4 low = copies ? source[vector] : uint4{};
    const auto from_next_lane = [](auto own) { return __shfl_down_sync(~0u, own, 1); };
    uint4 high = gpuops::shuffled(low, from_next_lane);
    const bool is_at_hand = from_next_lane(copies ? vector : -1) == vector + 1;
    if (copies && skipped && !is_at_hand) high = source[vector + 1];

    gpuops::Pack<Word, LANES> result;
    result.lanes[0] = value;
    result.repeat_first();
    if (copies) result.whole = realigned(low, high, skipped * sizeof(Word));
    if (copies || fills) result.store(out + first);
    else if (first < walk.count) queue[atomicAdd(&queued, 1)] = first;
    __syncthreads();

#pragma unroll 1
    for (int i = threadIdx.x; i < queued * LANES; i += THREADS) {
        Trace trace{queue[i / LANES] + i % LANES};
        if (trace.rest >= walk.count) continue;
        trace.from(0, walk, mode);
        out[trace.target] = trace.is_constant ? value : x[trace.source];
    }
}
