// Applies a scalar function across tensors whose fastest axes differ. A block takes a square of the
// walk's first two dimensions. It reads each input along that input's own faster one, and
// transposes in shared memory those that cross the output, so that every access coalesces. Which
// ones do is decided at run time.
//
// With several lanes, both extents are whole vectors. The host's half is in tiling.py.
#pragma once

#include "pack.cuh"
#include "walk.cuh"

namespace gpuops {

template <class Index, int Lanes, int Side, int Threads>
struct Tiled {
    static constexpr int ROW_PACKS = Side / Lanes;
    static constexpr int ROW_STEP = Threads / ROW_PACKS;
    static constexpr int UNROLL = Side / ROW_STEP;
    static_assert(UNROLL * Threads * Lanes == Side * Side);

    // Where a thread's vectors start in a tile.
    static __device__ int row(int u) { return threadIdx.x / ROW_PACKS + u * ROW_STEP; }
    static __device__ int column() { return threadIdx.x % ROW_PACKS * Lanes; }

    // An XOR swizzle of each row's vectors spreads a column over the banks of shared memory.
    static __device__ int slot(unsigned row, unsigned column) {
        return row * Side + (column ^ (row / Lanes * Lanes));
    }

    template <int Position, class T>
    struct Input {
        static constexpr int BYTES = sizeof(T);

        const T* data;
        bool crosses, repeats;
        Pack<T, Lanes> packs[UNROLL];

        template <class Walk, class Place>
        __device__ void load(const Walk& walk, const Place& corner, int columns, int rows) {
            const Index x = walk.dimensions[0].strides[Position];
            const Index y = walk.dimensions[1].strides[Position];
            crosses = y != 0 && abs(y) < abs(x);
            repeats = Lanes > 1 && x == 0;
            const Index along = crosses ? y : x, down = crosses ? x : y;
            const int length = crosses ? rows : columns, lines = crosses ? columns : rows;
            // Past an edge, loading the last vector again costs less than a branch.
            const Index start = corner.offsets[Position] + min(column(), length - Lanes) * along;
#pragma unroll
            for (int u = 0; u < UNROLL; ++u) {
                const T* source = data + (start + min(row(u), lines - 1) * down);
                if (repeats) packs[u].load_first(source);
                else packs[u].load(source);
            }
        }

        // Leaves the thread with the elements that belong to its own part of the output.
        __device__ void arrange(void* shared) {
            if (repeats) {
#pragma unroll
                for (auto& pack : packs) pack.repeat_first();
            } else if (crosses) {
                T* tile = static_cast<T*>(shared);
                __syncthreads();  // the input before this one may still be in the tile
#pragma unroll
                for (int u = 0; u < UNROLL; ++u) {
                    T* top = tile + slot(column(), row(u));
#pragma unroll
                    for (int lane = 0; lane < Lanes; ++lane) top[lane * Side] = packs[u].lanes[lane];
                }
                __syncthreads();
#pragma unroll
                for (int u = 0; u < UNROLL; ++u) packs[u].load(tile + slot(row(u), column()));
            }
        }
    };

    template <int Position, class T>
    static __device__ Input<Position, T> input(const T* data) {
        return {data};
    }

    template <class... Inputs>
    static constexpr __device__ int widest() {
        int bytes = 0;
        ((bytes = Inputs::BYTES > bytes ? Inputs::BYTES : bytes), ...);
        return bytes;
    }

    template <int Operands, class Function, class Out, class... Inputs>
    static __device__ void run(const Walk<Index, Operands>& walk, Index width, Function function,
                               Out* out, Inputs... inputs) {
        __shared__ uint4 tile[Side * Side * widest<Inputs...>() / sizeof(uint4)];

        const Index height = walk.dimensions[1].extent;
        const unsigned across = (width + Side - 1) / Side, down = (height + Side - 1) / Side;
        const unsigned band = blockIdx.x / across, plane = band / down;
        const Index left = Index(blockIdx.x % across) * Side, top = Index(band % down) * Side;
        const int columns = min(width - left, Index(Side)), rows = min(height - top, Index(Side));
        const auto corner = walk.locate((Index(plane) * height + top) * width + left);

        (inputs.load(walk, corner, columns, rows), ...);
        (inputs.arrange(tile), ...);

        if (column() >= columns) return;
        const Index start = corner.offsets[0] + column() * walk.dimensions[0].strides[0];
#pragma unroll
        for (int u = 0; u < UNROLL; ++u) {
            Pack<Out, Lanes> results;
#pragma unroll
            for (int lane = 0; lane < Lanes; ++lane) {
                results.lanes[lane] = Out(function(inputs.packs[u].lanes[lane]...));
            }
            if (row(u) < rows) results.store(out + (start + row(u) * walk.dimensions[1].strides[0]));
        }
    }
};

}  // namespace gpuops
