// scaled_matmul. A scale for a whole tensor has a stride of 0.
#pragma once

#include "batched.cuh"

KERNEL(Out* __restrict__ out, const T* __restrict__ left, const T* __restrict__ right,
       const __grid_constant__ Gemm gemm, const __grid_constant__ Tiles tiles,
       const __grid_constant__ Segments segments, const float* __restrict__ row_scales, long long row_stride,
       const float* __restrict__ column_scales, long long column_stride) {
    compute_tile(out, left, right, gemm, tiles, segments, [&](Index row, Index column, Real sum) {
        return sum * (row_scales[row * row_stride] * column_scales[column * column_stride]);
    });
}
