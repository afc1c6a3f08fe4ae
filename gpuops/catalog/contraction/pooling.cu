// max_pool2d or avg_pool2d. A team of threads shares each window. pooling.py fills in the fields.
// Loads are scalar and skip the padding. Overlap between windows is left to the cache.
$includes

using T = $T;
using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads;
constexpr int PATCH = $patch;  // a thread loads a square of this side before it uses any of it

#include "grid.cuh"
#include "scalar.cuh"
#include "team.cuh"
#include "windows.cuh"

// The part of one axis of a window that lies in the image.
struct Span {
    Index first, stop;
    Index padded;  // its length if the padding counts too

    __device__ Span(const Axis& axis, Index corner) {
        const Index start = corner - axis.padding, end = start + (axis.size - 1) * axis.dilation + 1;
        first = start >= 0 ? start : axis.dilation - 1 - (-start - 1) % axis.dilation;
        stop = min(end, axis.extent);
        padded = min(end, axis.extent + axis.padding) - start;
    }

    __device__ Real length(bool counts_padding) const { return counts_padding ? padded : stop - first; }
};

struct Maximum {
    Real value;

    __device__ static Real neutral() { return __uint_as_float(0xff800000); }  // -infinity
    __device__ static Maximum of(Real value) { return {value}; }
    __device__ Maximum operator+(Maximum other) const { return {maximum(value, other.value)}; }
    __device__ Real result(Real) const { return value; }
};

// Keeps the sum at a second scale too, at which no window of 2^38 elements can overflow.
struct Average {
    static constexpr Real SCALE = 0x1p-40;
    Real sum, scaled;

    __device__ static Real neutral() { return 0; }
    __device__ static Average of(Real value) { return {value, value * SCALE}; }
    __device__ Average operator+(Average other) const { return {sum + other.sum, scaled + other.scaled}; }
    __device__ Real result(Real count) const { return isfinite(sum) ? sum / count : scaled / (count * SCALE); }
};

using Pool = $Pool;

// A team covers the window as a rectangle, 2^team_width_log threads wide.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* __restrict__ out, const T* __restrict__ x, int team_width_log, bool counts_padding,
      const __grid_constant__ Window window, const __grid_constant__ Placements placements) {
    // Spare teams repeat the last window, since the whole block may have to meet.
    const long long item = block_number() * blockDim.y + threadIdx.y;
    const auto place = placements.locate(min(item, placements.count - 1ll));
    const T* const image = x + place.offsets[IMAGE];
    const Span rows(window.y, place.offsets[TOP]), columns(window.x, place.offsets[START]);
    const int member = threadIdx.x, team = blockDim.x, team_width = 1 << team_width_log;
    const Index down = (team >> team_width_log) * window.y.dilation;
    const Index across = team_width * window.x.dilation;
    const Index first_row = rows.first + (member >> team_width_log) * window.y.dilation;
    const Index first_column = columns.first + (member & (team_width - 1)) * window.x.dilation;

    Pool pool = Pool::of(Pool::neutral());
#pragma unroll 1
    for (Index top = first_row; top < rows.stop; top += PATCH * down) {
#pragma unroll 1
        for (Index start = first_column; start < columns.stop; start += PATCH * across) {
            T values[PATCH * PATCH];
#pragma unroll
            for (int i = 0; i < PATCH * PATCH; ++i) {
                const Index row = top + i / PATCH * down, column = start + i % PATCH * across;
                const bool is_inside = row < rows.stop && column < columns.stop;
                values[i] = is_inside ? image[row * window.y.stride + column * window.x.stride]
                                      : T(Pool::neutral());
            }
#pragma unroll
            for (const T value : values) pool = pool + Pool::of(Real(value));
        }
    }
    if (team > 1) pool = gpuops::combine_over_team(pool, [](Pool a, Pool b) { return a + b; });
    if (member == 0 && item < placements.count) {
        const Real count = rows.length(counts_padding) * columns.length(counts_padding);
        out[place.offsets[RESULT]] = T(pool.result(count));
    }
}
