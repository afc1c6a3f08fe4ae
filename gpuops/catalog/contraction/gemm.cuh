// What the two GEMM cores share: tiles.cuh on FMAs, and mma_tiles.cuh on tensor cores.
// A block keeps a tile of the result in registers and steps along K, with a slab (a K-tile) of each
// factor in shared memory. "Down" is along K, a "level" is one k, and a "place" is one m or n.
//
// A kernel runs on either core, since each has a Tile, a LeftReader and a RightReader of matrices,
// a GatherReader of a right factor that is never stored, and `widened` for one element.
#pragma once

#include "grid.cuh"
#include "walk.cuh"

// How a factor lies in memory.
struct Layout {
    Index across, down;  // its strides: along the result's rows or columns, and along K
    Index is_denser_down, has_vectors;
};

// The same for the result. Each split-K slice has one of its own.
struct Result {
    enum Format { FLOAT16, BFLOAT16, WIDE };

    Index row_stride, slice_stride, has_vectors, format;
};

// Where a block's tile starts in the result and in each factor, and its first row and column.
enum { OUT, LEFT, RIGHT, ROW, COLUMN };
using Tiles = gpuops::Walk<Index, 5>;
