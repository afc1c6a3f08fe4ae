// conv2d as an implicit GEMM: the weights times the im2col matrix, which has a row for each tap and
// a column for each pixel of the result, and is never stored. convolution.py has the host's half.
// Loads coalesce only along W, there is no split-K, and a depthwise filter uses one row of a tile.
#pragma once

#include "grid.cuh"
#include "tiles.cuh"
#include "windows.cuh"

struct Convolution {
    Index filters, depth;  // of one group
    Index out_stride, bias_stride, has_vectors;  // the strides are from channel to channel
    Layout weights;
    Window window;
};

// A window's columns, its rows, and then the channels, which alone have a stride.
using Taps = gpuops::Walk<Index, 1>;

// Gathers slabs from the image. Each thread serves one pixel, and its neighbours the next ones.
struct PatchReader {
    const Window& window;
    const Taps& taps;
    const Share share{true, false};
    const T* image;
    Index top, start, tap;
    T fetched[LANES];

    __device__ PatchReader(const T* x, const Window& window, const Taps& taps,
                           const Placements& pixels, Index first_pixel)
        : window(window), taps(taps), tap(share.level) {
        // Past the last pixel any values will do, since those results are not stored.
        const auto place = pixels.locate(min(first_pixel + share.place, pixels.count - 1));
        image = x + place.offsets[IMAGE];
        top = place.offsets[TOP] - window.y.padding;
        start = place.offsets[START] - window.x.padding;
    }

    __device__ void fetch(int levels) {
#pragma unroll
        for (int i = 0; i < LANES; ++i) {
            const Index line = taps.dimensions[0].quotient(tap + i);
            const Index channel = taps.dimensions[1].quotient(line);
            const Index y = top + (line - channel * window.y.size) * window.y.dilation;
            const Index x = start + (tap + i - line * window.x.size) * window.x.dilation;
            fetched[i] = T{};
            if (share.level + i < levels && window.y.holds(y) && window.x.holds(x)) {
                const Index plane = channel * taps.dimensions[2].strides[0];
                fetched[i] = image[plane + y * window.y.stride + x * window.x.stride];
            }
        }
        tap += DEPTH;
    }

    __device__ void stash(Slab& slab) const { share.stash(slab, fetched); }
};

// In `tiles`, OUT counts channels. `results` numbers the pixels as `pixels` does, in fewer steps.
KERNEL(Out* __restrict__ out, const T* __restrict__ x, const T* __restrict__ weight,
       const T* __restrict__ bias, const __grid_constant__ Convolution convolution,
       const __grid_constant__ Tiles tiles, const __grid_constant__ Taps taps,
       const __grid_constant__ Placements pixels,
       const __grid_constant__ gpuops::Walk<Index, 1> results) {
    if (block_number() >= tiles.count) return;
    const auto place = tiles.locate(block_number());
    const Index channel = place.offsets[OUT], first_pixel = place.offsets[COLUMN];
    const Index height = convolution.filters - place.offsets[ROW], width = pixels.count - first_pixel;

    Tile tile{height, width};
    tile.accumulate(MatrixReader(weight + place.offsets[LEFT], convolution.weights, height),
                    PatchReader(x + place.offsets[RIGHT], convolution.window, taps, pixels, first_pixel),
                    convolution.depth);
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        if (!bias || Tile::row(i) >= height) break;
        const Real addend = Real(bias[(channel + Tile::row(i)) * convolution.bias_stride]);
#pragma unroll
        for (Real& sum : tile.sums[i]) sum += addend;
    }

    Index columns[COLUMNS], offsets[COLUMNS];
    gpuops::Place<Index, 1> places[COLUMNS];
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) columns[j] = first_pixel + min(Index(Tile::column(j)), width - 1);
    results.locate(columns, places);
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) offsets[j] = places[j].offsets[0];
    tile.store(out + channel * convolution.out_stride, convolution.out_stride, offsets,
               convolution.has_vectors);
}
