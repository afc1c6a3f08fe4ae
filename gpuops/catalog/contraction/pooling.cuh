// What the pools and their gradients share. A team of threads reduces each window.
#pragma once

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

// A team covers the window as a rectangle, 2^team_width_log threads wide. The image starts at
// x[image]. A `Pool` adds up what it makes `of` each tap and its position in the image.
template <class Pool>
__device__ Pool reduce_window(const T* x, Index image, const Window& window, Span rows, Span columns,
                              int team_width_log) {
    const int member = threadIdx.x, team = blockDim.x, team_width = 1 << team_width_log;
    const Index down = (team >> team_width_log) * window.y.dilation;
    const Index across = team_width * window.x.dilation;
    const Index first_row = rows.first + (member >> team_width_log) * window.y.dilation;
    const Index first_column = columns.first + (member & (team_width - 1)) * window.x.dilation;

    Pool pool = Pool::of(Pool::neutral(), -1);
#pragma unroll 1
    for (Index top = first_row; top < rows.stop; top += PATCH * down) {
#pragma unroll 1
        for (Index start = first_column; start < columns.stop; start += PATCH * across) {
            T values[PATCH * PATCH];
            Index positions[PATCH * PATCH];
#pragma unroll
            for (int i = 0; i < PATCH * PATCH; ++i) {
                const Index row = top + i / PATCH * down, column = start + i % PATCH * across;
                const bool is_inside = row < rows.stop && column < columns.stop;
                positions[i] = is_inside ? row * window.x.extent + column : -1;
                values[i] = is_inside ? x[image + row * window.y.stride + column * window.x.stride]
                                      : T(Pool::neutral());
            }
#pragma unroll
            for (int i = 0; i < PATCH * PATCH; ++i) pool = pool + Pool::of(Real(values[i]), positions[i]);
        }
    }
    return team > 1 ? gpuops::combine_over_team(pool, [](Pool a, Pool b) { return a + b; }) : pool;
}
