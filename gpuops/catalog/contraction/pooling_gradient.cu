// The gradients of both pools. Each element of dx gathers from the windows that cover it, so there
// are no atomics and the order is fixed. pooling_kernels.py fills in the fields.
$includes

using T = $T;
using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads, PATCH = $patch;

#include "pooling.cuh"

// The tap that gets a maximum's gradient. As in PyTorch it is the first of equals, or the last NaN.
struct Winner {
    Real value;
    Index position;  // -1 for none

    __device__ static Real neutral() { return __uint_as_float(0xff800000); }  // -infinity
    __device__ static Winner of(Real value, Index position) { return {value, position}; }

    __device__ Winner operator+(Winner other) const {
        const bool is_earlier = (unsigned $Index)other.position < (unsigned $Index)position;
        const bool wins = isnan(other.value) ? !(isnan(value) && is_earlier)
                                             : other.value > value || (other.value == value && is_earlier);
        return wins ? other : *this;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
${name}_winners(Index* __restrict__ winners, const T* __restrict__ x, int team_width_log,
                const __grid_constant__ Window window, const __grid_constant__ Placements placements) {
    const long long item = block_number() * blockDim.y + threadIdx.y;
    const auto place = placements.locate(min(item, placements.count - 1ll));
    const Span rows(window.y, place.offsets[TOP]), columns(window.x, place.offsets[START]);
    const Winner winner = reduce_window<Winner>(x, place.offsets[IMAGE], window, rows, columns, team_width_log);
    if (threadIdx.x == 0 && item < placements.count) winners[place.offsets[RESULT]] = winner.position;
}

// The windows along one axis.
struct Steps {
    Index count, step;
    Index stride;  // in dout

    // Those whose span holds a coordinate, from `first` to `last`.
    __device__ Index first(const Axis& axis, Index coordinate) const {
        const Index past_the_first = coordinate + axis.padding - (axis.size - 1) * axis.dilation;
        return past_the_first > 0 ? (past_the_first - 1) / step + 1 : 0;
    }

    __device__ Index last(const Axis& axis, Index coordinate) const {
        return min((coordinate + axis.padding) / step, count - 1);
    }
};

// For each element: its offset in dx, its image's in dout and in the winners, and its coordinates.
enum { DX, DOUT, WINNERS, ROW, COLUMN, FIELDS };

// Without `winners`, it is the average's.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* __restrict__ dx, const T* __restrict__ dout, const Index* __restrict__ winners, bool counts_padding,
      const __grid_constant__ Window window, Steps down, Steps across,
      const __grid_constant__ gpuops::Walk<Index, FIELDS> elements) {
    const long long item = block_number() * THREADS + threadIdx.x;
    if (item >= elements.count) return;
    const auto place = elements.locate(item);
    const Index row = place.offsets[ROW], column = place.offsets[COLUMN];
    const Index last_i = down.last(window.y, row);
    const Index first_j = across.first(window.x, column), last_j = across.last(window.x, column);

    Real sum = 0;
#pragma unroll 1
    for (Index i = down.first(window.y, row); i <= last_i; ++i) {
#pragma unroll 1
        for (Index j = first_j; j <= last_j; ++j) {
            const T* const term = dout + (place.offsets[DOUT] + i * down.stride + j * across.stride);
            if (!winners) {
                const Span rows(window.y, i * down.step), columns(window.x, j * across.step);
                sum += Real(*term) / (rows.length(counts_padding) * columns.length(counts_padding));
            } else if (winners[place.offsets[WINNERS] + i * across.count + j] == row * window.x.extent + column) {
                sum += Real(*term);
            }
        }
    }
    dx[place.offsets[DX]] = T(sum);
}
