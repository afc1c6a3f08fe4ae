// Batched, strided GEMM on either core. blockIdx.y picks the split-K slice. gemm.py has the host's half.
// Each matrix takes at least a block, so a batch of tiny ones is slow.
#pragma once

#include "gemm.cuh"

struct Gemm {
    Index rows, columns, depth, slice_depth, column_stride;
    Result result;
    Layout left, right;
};

// The sum also runs over these, such as the batch axes that a gradient's input lacks.
using Segments = gpuops::Walk<Index, 3>;

// Stores `finish(row, column, sum)` for the block's tile.
template <class Finish>
__device__ void compute_tile(Out* out, const T* left, const T* right, const Gemm& gemm, const Tiles& tiles,
                             const Segments& segments, Finish finish) {
    if (block_number() >= tiles.count) return;
    const auto place = tiles.locate(block_number());
    const Index top = place.offsets[ROW], start = place.offsets[COLUMN];
    const Index height = gemm.rows - top, width = gemm.columns - start;
    if (height <= 0) return;  // the last group of tiles may be short
    const Index level = Index(blockIdx.y) * gemm.slice_depth;
    left += place.offsets[LEFT] + level * gemm.left.down;
    right += place.offsets[RIGHT] + level * gemm.right.down;

    Tile tile{height, width};
#pragma unroll 1
    for (Index segment = 0; segment < segments.count; ++segment) {
        if (segment > 0) __syncthreads();
        const auto from = segments.locate(segment);
        tile.accumulate(LeftReader(left + from.offsets[LEFT], gemm.left, height),
                        RightReader(right + from.offsets[RIGHT], gemm.right, width),
                        min(gemm.slice_depth, gemm.depth - level));
    }
    tile.store(out, place.offsets[OUT] + Index(blockIdx.y) * gemm.result.slice_stride, gemm.result,
               [&](int column) { return column * gemm.column_stride; },
               [&](int row, int column, Real sum) { return finish(top + row, start + column, sum); });
}
