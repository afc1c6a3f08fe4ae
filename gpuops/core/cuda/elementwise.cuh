// Applies a scalar function across tensors. A thread takes `Unroll` vectors of `Lanes` elements,
// a block apart so that accesses coalesce, and starts all its loads before it computes.
//
// The output may be an input, so nothing here is __restrict__.
#pragma once

#include "pack.cuh"
#include "walk.cuh"

namespace gpuops {

enum class Path {
    contiguous,  // one dense row
    broadcast,   // aligned rows, along which each input is dense or repeats one value
    strided,     // anything, one element at a time
};

template <class Index, Path path, int Lanes, int Unroll, int Threads>
struct Elementwise {
    template <int Position, class T>
    struct Input {
        const T* data;
        Pack<T, Lanes> packs[Unroll];

        template <class Walk>
        static __device__ bool repeats(const Walk& walk) {
            return path == Path::broadcast && walk.dimensions[0].strides[Position] == 0;
        }

        template <class Walk, class Place>
        __device__ void load(const Walk& walk, const Place& place, int u) {
            const T* source = data + place.offsets[Position];
            if (repeats(walk)) packs[u].load_first(source);
            else packs[u].load(source);
        }

        // Apart from `load`, because using a value makes the thread wait for it.
        template <class Walk>
        __device__ void spread(const Walk& walk, int u) {
            if (repeats(walk)) packs[u].repeat_first();
        }

        template <class Walk, class Place>
        __device__ T element(const Walk& walk, const Place& place, int lane) const {
            return data[place.offsets[Position] + (repeats(walk) ? 0 : lane)];
        }
    };

    template <int Position, class T>
    static __device__ Input<Position, T> input(const T* data) {
        return {data};
    }

    template <int Operands>
    static __device__ void locate(const Walk<Index, Operands>& walk, const Index (&items)[Unroll],
                                  Place<Index, Operands> (&places)[Unroll]) {
        if constexpr (path == Path::contiguous) {
#pragma unroll
            for (int u = 0; u < Unroll; ++u) {
#pragma unroll
                for (int k = 0; k < Operands; ++k) places[u].offsets[k] = items[u] * Lanes;
                places[u].column = items[u];
            }
        } else {
            walk.locate(items, places);
        }
    }

    // `width` is the number of elements in a row, whose last vector may be cut short.
    template <int Operands, class Function, class Out, class... Inputs>
    static __device__ void run(const Walk<Index, Operands>& walk, Index width, Function function,
                               Out* out, Inputs... inputs) {
        const Index first = Index(blockIdx.x) * (Threads * Unroll) + Index(threadIdx.x);
        Place<Index, Operands> places[Unroll];
        Index items[Unroll], remaining[Unroll];

#pragma unroll
        for (int u = 0; u < Unroll; ++u) items[u] = min(first + u * Threads, walk.count - 1);
        locate(walk, items, places);

#pragma unroll
        for (int u = 0; u < Unroll; ++u) {
            remaining[u] = Lanes == 1 ? 1 : width - places[u].column * Lanes;
            if (first + u * Threads >= walk.count) remaining[u] = 0;
            // Past the end, loading the last element again costs less than a branch.
            if (Lanes == 1 || remaining[u] >= Lanes) (inputs.load(walk, places[u], u), ...);
        }

#pragma unroll
        for (int u = 0; u < Unroll; ++u) {
            if (remaining[u] >= Lanes) {
                (inputs.spread(walk, u), ...);
                Pack<Out, Lanes> results;
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) {
                    results.lanes[lane] = Out(function(inputs.packs[u].lanes[lane]...));
                }
                results.store(out + places[u].offsets[0]);
            } else if constexpr (Lanes > 1) {
#pragma unroll 1
                for (int lane = 0; lane < remaining[u]; ++lane) {
                    out[places[u].offsets[0] + lane] =
                        Out(function(inputs.element(walk, places[u], lane)...));
                }
            }
        }
    }
};

}  // namespace gpuops
