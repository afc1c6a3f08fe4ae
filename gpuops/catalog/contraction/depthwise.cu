// conv2d with one channel for each filter, and its weights' gradient. depthwise.py fills in the fields.
// A GEMM tile would use one of its rows. Here a thread has a run of neighbouring results, and keeps
// what they need of an image's row in registers. So the window's width is fixed at compile time.
$includes

using T = $T;
using Real = $Real;
using Index = $Index;

#include "grid.cuh"
#include "pack.cuh"
#include "team.cuh"
#include "windows.cuh"

constexpr int TAPS = $taps, STRIDE = $stride, DILATION = $dilation;
constexpr int SHIFT = $shift;  // from the start of a vector to a run's first tap
constexpr int THREADS = $threads, LANES = 16 / sizeof(T);

struct Depthwise {
    Index width, result_stride, has_result_vectors;  // of a row of results
    Index has_image_vectors;
    Index weight_row_stride, weight_stride;
    Window window;
};

// As for Placements, and then a run's first column, its filter and its bias.
enum { COLUMN = START + 1, WEIGHT, BIAS };
using Runs = gpuops::Walk<Index, 7>;
using Run = gpuops::Place<Index, 7>;

// A vector of a row, with zeros outside it. A row that has vectors has only whole ones.
__device__ void load(Real* values, const T* row, Index first, Index extent, Index stride, bool has_vectors) {
    gpuops::Pack<T, LANES> pack;
    pack.whole = {};
    if (has_vectors && first >= 0 && first < extent) pack.load(row + first);
#pragma unroll
    for (int i = 0; i < LANES; ++i) values[i] = Real(pack.lanes[i]);
    if (has_vectors) return;
#pragma unroll
    for (int i = 0; i < LANES; ++i) {
        if (first + i >= 0 && first + i < extent) values[i] = Real(row[(first + i) * stride]);
    }
}

// What one row of a run's windows covers. The compiler drops the loads that no tap uses.
struct Strip {
    static constexpr int VECTORS = (SHIFT + (LANES - 1) * STRIDE + (TAPS - 1) * DILATION) / LANES + 1;
    Real values[VECTORS * LANES];

    __device__ Strip(const T* x, const Depthwise& depthwise, const Run& run, Index row) {
        const Window& window = depthwise.window;
        const Index y = run.offsets[TOP] - window.y.padding + row * window.y.dilation;
        const Index first = run.offsets[START] - window.x.padding - SHIFT;
        const Index extent = window.y.holds(y) ? window.x.extent : 0;
        x += run.offsets[IMAGE] + (extent ? y : 0) * window.y.stride;
#pragma unroll
        for (int i = 0; i < VECTORS * LANES; i += LANES) {
            load(values + i, x, first + i, extent, window.x.stride, depthwise.has_image_vectors);
        }
    }

    __device__ Real at(int result, int tap) const { return values[SHIFT + result * STRIDE + tap * DILATION]; }
};

#if $is_forward

extern "C" __global__ void __launch_bounds__(THREADS) $name(
    T* __restrict__ out, const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
    const __grid_constant__ Depthwise depthwise, const __grid_constant__ Runs runs) {
    const long long item = block_number() * THREADS + threadIdx.x;
    if (item >= runs.count) return;
    const Run run = runs.locate(item);

    Real sums[LANES] = {};
#pragma unroll 1
    for (Index row = 0; row < depthwise.window.y.size; ++row) {
        const Strip strip(x, depthwise, run, row);
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap) {
            const Real factor = Real(weight[run.offsets[WEIGHT] + row * depthwise.weight_row_stride + tap * depthwise.weight_stride]);
#pragma unroll
            for (int i = 0; i < LANES; ++i) sums[i] = fma(factor, strip.at(i, tap), sums[i]);
        }
    }

    const Real addend = bias ? Real(bias[run.offsets[BIAS]]) : 0;
    gpuops::Pack<T, LANES> pack;
#pragma unroll
    for (int i = 0; i < LANES; ++i) pack.lanes[i] = T(sums[i] + addend);
    out += run.offsets[RESULT];
    if (depthwise.has_result_vectors) return pack.store(out + run.offsets[COLUMN]);
#pragma unroll
    for (int i = 0; i < LANES; ++i) {
        const Index column = run.offsets[COLUMN] + i;
        if (column < depthwise.width) out[column * depthwise.result_stride] = pack.lanes[i];
    }
}

#else

// A block sums for one row of one filter, over the runs that blockIdx.y picks. `partials` is dense,
// with the axes (blockIdx.y, filter, row, tap), and `rows` gives the row as its WEIGHT.
extern "C" __global__ void __launch_bounds__(THREADS) $name(
    Real* __restrict__ partials, const T* __restrict__ x, const T* __restrict__ dout,
    const __grid_constant__ Depthwise depthwise, const __grid_constant__ Runs runs,
    const __grid_constant__ Runs rows) {
    if (block_number() >= rows.count) return;
    const Run row = rows.locate(block_number());

    Real sums[TAPS] = {};
#pragma unroll 1
    for (long long item = blockIdx.y * THREADS + threadIdx.x; item < runs.count; item += gridDim.y * THREADS) {
        const Run run = runs.locate(item);
        const Strip strip(x + row.offsets[IMAGE], depthwise, run, row.offsets[WEIGHT]);
        Real factors[LANES];
        load(factors, dout + row.offsets[RESULT] + run.offsets[RESULT], run.offsets[COLUMN], depthwise.width,
             depthwise.result_stride, depthwise.has_result_vectors);
#pragma unroll
        for (int i = 0; i < LANES; ++i) {
            if (run.offsets[COLUMN] + i >= depthwise.width) break;
#pragma unroll
            for (int tap = 0; tap < TAPS; ++tap) sums[tap] = fma(factors[i], strip.at(i, tap), sums[tap]);
        }
    }
    partials += (blockIdx.y * (long long)rows.count + block_number()) * TAPS;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
        const Real total = gpuops::combine_over_team(sums[tap], [](Real a, Real b) { return a + b; });
        if (threadIdx.x == 0) partials[tap] = total;
    }
}

#endif
