// max_pool2d or avg_pool2d, in two kernels that add in the same order. pooling_kernels.py fills in
// the fields.
$includes

using T = $T;
using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads;
constexpr int PATCH = $patch;  // a thread loads a square of this side before it uses any of it

#include "pooling.cuh"

struct Maximum {
    Real value;

    __device__ static Real neutral() { return __uint_as_float(0xff800000); }  // -infinity
    __device__ static Maximum of(Real value, Index) { return {value}; }
    __device__ Maximum operator+(Maximum other) const { return {maximum(value, other.value)}; }
    __device__ Real result(Real) const { return value; }
};

// Keeps the sum at a second scale too, at which no window of 2^38 elements can overflow.
struct Average {
    static constexpr Real SCALE = 0x1p-40;
    Real sum, scaled;

    __device__ static Real neutral() { return 0; }
    __device__ static Average of(Real value, Index) { return {value, value * SCALE}; }
    __device__ Average operator+(Average other) const { return {sum + other.sum, scaled + other.scaled}; }
    __device__ Real result(Real count) const { return isfinite(sum) ? sum / count : scaled / (count * SCALE); }
};

using Pool = $Pool;

// `x` holds the input from its element `skipped` on. Spare teams repeat the last window before
// `stop`, since the whole block may have to meet.
__device__ void pool_window(T* out, const T* x, Index skipped, long long item, long long stop,
                            int team_width_log, bool counts_padding, const Window& window,
                            const Placements& placements) {
    const auto place = placements.locate(min(item, stop - 1));
    const Span rows(window.y, place.offsets[TOP]), columns(window.x, place.offsets[START]);
    const Index image = place.offsets[IMAGE] - skipped;
    const Pool pool = reduce_window<Pool>(x, image, window, rows, columns, team_width_log);
    if (threadIdx.x == 0 && item < stop) {
        const Real count = rows.length(counts_padding) * columns.length(counts_padding);
        out[place.offsets[RESULT]] = T(pool.result(count));
    }
}

// For any strides. Loads are scalar, and overlap between windows is left to the cache.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* __restrict__ out, const T* __restrict__ x, int team_width_log, bool counts_padding,
      const __grid_constant__ Window window, const __grid_constant__ Placements placements) {
    const long long item = block_number() * blockDim.y + threadIdx.y;
    pool_window(out, x, 0, item, placements.count, team_width_log, counts_padding, window, placements);
}

// For a contiguous, aligned x of `size` elements. A block takes `share` results in a row. The rows
// of x under them are one run of memory, which it first copies to shared memory in vectors.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_staged(T* __restrict__ out, const T* __restrict__ x, int team_width_log, bool counts_padding,
               const __grid_constant__ Window window, const __grid_constant__ Placements placements,
               Index size, Index share) {
    constexpr int LANES = sizeof(uint4) / sizeof(T);
    extern __shared__ uint4 staged[];
    const long long first = block_number() * share, stop = min(first + share, (long long)placements.count);
    if (first >= stop) return;

    const auto row_of = [&](long long item, Index rows_down) {
        const auto place = placements.locate(item);
        const Index row = clip<Index>(place.offsets[TOP] - window.y.padding + rows_down, 0, window.y.extent);
        return place.offsets[IMAGE] + row * window.x.extent;
    };
    const Index begin = row_of(first, 0) / LANES * LANES;
    const Index end = row_of(stop - 1, (window.y.size - 1) * window.y.dilation + 1);
    const int vectors = (min(end + LANES - 1, size) - begin) / LANES;
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll 4
    for (int v = thread; v < vectors; v += THREADS) staged[v] = reinterpret_cast<const uint4*>(x + begin)[v];
    T* const rows = reinterpret_cast<T*>(staged);
    if (const int tail = vectors * LANES + thread; begin + tail < end) rows[tail] = x[begin + tail];
    __syncthreads();

#pragma unroll 1
    for (long long item = first; item < stop; item += blockDim.y) {
        pool_window(out, rows, begin, item + threadIdx.y, stop, team_width_log, counts_padding, window,
                    placements);
    }
}
