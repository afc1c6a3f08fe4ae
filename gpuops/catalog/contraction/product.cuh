// Batched, strided GEMM. blockIdx.y picks the split-K slice. product.py has the host's half.
// Each matrix takes at least a block, so a batch of tiny ones is slow.
#pragma once

#include "grid.cuh"
#include "tiles.cuh"

struct Product {
    Index rows, columns, depth, slice_depth;
    Index row_stride, column_stride, slice_stride, has_vectors;  // of the result
    Layout left, right;
};

// The sum also runs over `segments`, such as the batch axes that a gradient's input lacks.
KERNEL(Out* __restrict__ out, const T* __restrict__ left, const T* __restrict__ right,
       const __grid_constant__ Product product, const __grid_constant__ Tiles tiles,
       const __grid_constant__ gpuops::Walk<Index, 3> segments) {
    if (block_number() >= tiles.count) return;
    const auto place = tiles.locate(block_number());
    const Index height = product.rows - place.offsets[ROW];
    const Index width = product.columns - place.offsets[COLUMN];
    const Index start = Index(blockIdx.y) * product.slice_depth;
    left += place.offsets[LEFT] + start * product.left.down;
    right += place.offsets[RIGHT] + start * product.right.down;

    Tile tile{height, width};
#pragma unroll 1
    for (Index segment = 0; segment < segments.count; ++segment) {
        if (segment > 0) __syncthreads();
        const auto from = segments.locate(segment);
        tile.accumulate(MatrixReader(left + from.offsets[LEFT], product.left, height),
                        MatrixReader(right + from.offsets[RIGHT], product.right, width),
                        min(product.slice_depth, product.depth - start));
    }

    Index offsets[COLUMNS];
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) offsets[j] = min(Index(Tile::column(j)), width) * product.column_stride;
    out += place.offsets[OUT] + Index(blockIdx.y) * product.slice_stride;
    tile.store(out, product.row_stride, offsets, product.has_vectors);
}
