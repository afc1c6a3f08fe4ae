// matmul and its gradients.
#pragma once

#include "batched.cuh"

KERNEL(Out* __restrict__ out, const T* __restrict__ left, const T* __restrict__ right,
       const __grid_constant__ Gemm gemm, const __grid_constant__ Tiles tiles,
       const __grid_constant__ Segments segments) {
    compute_tile(out, left, right, gemm, tiles, segments, [](Index, Index, Real sum) { return sum; });
}
