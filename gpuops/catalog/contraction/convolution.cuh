// conv2d as an implicit GEMM, on either core: the weights times the im2col matrix, which has a level
// for each channel of each tap and a column for each pixel of the result, and is never stored.
// Both lie channels last, in whole vectors. implicit_gemm.py has the host's half.
#pragma once

#include "gemm.cuh"
#include "windows.cuh"

struct Convolution {
    Index filters, depth, slice_depth;  // of one group
    Index bias_stride;
    Result result;
    Layout weights;
    Window window;
};

// The channels, a window's columns, and its rows. Only their extents count.
using Taps = gpuops::Walk<Index, 1>;

// A tile's part of the im2col matrix.
struct Patches {
    // A pixel's window and a tap within one. Their sum is a place in the image.
    struct Position {
        Index offset, y, x;
    };
    using Column = Position;
    using Level = Position;

    const T* image;
    const Window& window;
    const Taps& taps;
    const Placements& pixels;
    Index first_pixel, first_level;

    // A window's corner may lie far outside the image. The offset then wraps, and the sum wraps back.
    __device__ Position at(Index offset, Index y, Index x) const {
        using Wide = unsigned long long;
        return {Index(offset + Wide(y) * window.y.stride + Wide(x) * window.x.stride), y, x};
    }

    // Past the last pixel any values will do, since those results are not stored.
    __device__ Column column(int place) const {
        const auto found = pixels.locate(min(first_pixel + place, pixels.count - 1));
        return at(found.offsets[IMAGE], found.offsets[TOP] - window.y.padding, found.offsets[START] - window.x.padding);
    }

    __device__ Level level(Index k) const {
        const Index tap = taps.dimensions[0].quotient(first_level + k), row = taps.dimensions[1].quotient(tap);
        const Index channel = first_level + k - tap * taps.dimensions[0].extent;
        return at(channel, row * window.y.dilation, (tap - row * window.x.size) * window.x.dilation);
    }

    __device__ bool holds(Column pixel, Level tap) const {
        return window.y.holds(pixel.y + tap.y) && window.x.holds(pixel.x + tap.x);
    }

    __device__ const T* address(Column pixel, Level tap) const {
        return image + Index((unsigned long long)pixel.offset + tap.offset);
    }
};

// As for Tiles, and then the offset of the tile's first bias.
enum { BIAS = COLUMN + 1 };

// `results` numbers the pixels as `pixels` does, in fewer steps. blockIdx.y picks the split-K slice,
// of which the first adds the bias.
KERNEL(Out* __restrict__ out, const T* __restrict__ x, const T* __restrict__ weight,
       const T* __restrict__ bias, const __grid_constant__ Convolution convolution,
       const __grid_constant__ gpuops::Walk<Index, BIAS + 1> tiles,
       const __grid_constant__ Taps taps, const __grid_constant__ Placements pixels,
       const __grid_constant__ gpuops::Walk<Index, 1> results) {
    if (block_number() >= tiles.count) return;
    const auto place = tiles.locate(block_number());
    const Index first_pixel = place.offsets[COLUMN], level = Index(blockIdx.y) * convolution.slice_depth;
    const Index height = convolution.filters - place.offsets[ROW], width = pixels.count - first_pixel;
    if (height <= 0) return;  // the last group of tiles may be short

    Tile tile{height, width};
    const Patches patches{x + place.offsets[RIGHT], convolution.window, taps, pixels, first_pixel, level};
    tile.accumulate(LeftReader(weight + place.offsets[LEFT] + level, convolution.weights, height),
                    GatherReader<Patches>(patches), min(convolution.slice_depth, convolution.depth - level));

    const T* const addends = bias && level == 0 ? bias + place.offsets[BIAS] : nullptr;
    tile.store(out, place.offsets[OUT] + Index(blockIdx.y) * convolution.result.slice_stride, convolution.result,
               [&](int column) { return results.locate(first_pixel + column).offsets[0]; },
               [&](int row, int, Real sum) { return addends ? sum + widened(addends[row * convolution.bias_stride]) : sum; });
}
