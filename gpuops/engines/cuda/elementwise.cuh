// Applies a scalar function across tensors. A thread takes `Unroll` vectors of `Lanes` elements,
// a block apart so that accesses coalesce, and starts all its loads before it computes.
//
// Whether an input repeats is decided at run time, so an operator has few kernels for each dtype.
// The output may be an input, so nothing here is __restrict__.
#pragma once

#include "narrow.cuh"
#include "pack.cuh"
#include "walk.cuh"

namespace gpuops {

enum class Path {
    contiguous,  // one dense, aligned row: vectors, then a scalar tail
    broadcast,   // aligned rows, along which each input is dense or repeats one value
    strided,     // anything, one element at a time
};

template <class Index, Path path, int Lanes, int Unroll, int Threads>
struct Elementwise {
    template <class T>
    static constexpr bool IS_NARROW = path == Path::contiguous && sizeof(T) * Lanes < 16;

    template <int Position, class T>
    struct Input {
        using Dealer = Narrow<Position, T, Lanes, Unroll, Threads>;

        const T* data;
        Pack<T, Lanes> packs[Unroll];
        bool is_dealt;
        uint4 chunk;

        __device__ void load_chunk(bool is_whole_block) {
            if constexpr (IS_NARROW<T>) {
                is_dealt = is_whole_block && Dealer::suits(data);
                if (is_dealt) chunk = Dealer::load(data);
            }
        }

        __device__ void deal_chunk() {
            if constexpr (IS_NARROW<T>) {
                if (is_dealt) Dealer::deal(chunk, packs);
            }
        }

        template <class Walk>
        static __device__ bool repeats(const Walk& walk) {
            return path == Path::broadcast && walk.dimensions[0].strides[Position] == 0;
        }

        template <class Walk, class Place>
        __device__ void load(const Walk& walk, const Place& place, int u) {
            const T* source = data + place.offsets[Position];
            if (repeats(walk)) packs[u].load_first(source);
            else if (!is_dealt) packs[u].load(source);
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

        const bool is_whole_block = Index(blockIdx.x) < width / (Threads * Unroll * Lanes);
        (inputs.load_chunk(is_whole_block), ...);
#pragma unroll
        for (int u = 0; u < Unroll; ++u) {
            remaining[u] = Lanes == 1 ? 1 : width - places[u].column * Lanes;
            if (first + u * Threads >= walk.count) remaining[u] = 0;
            // Past the end, loading the last element again costs less than a branch.
            if (Lanes == 1 || remaining[u] >= Lanes) (inputs.load(walk, places[u], u), ...);
        }
        (inputs.deal_chunk(), ...);

        using Collector = Narrow<0, Out, Lanes, Unroll, Threads>;
        bool is_collected = false;
        if constexpr (IS_NARROW<Out>) is_collected = is_whole_block && Collector::suits(out);

#pragma unroll
        for (int u = 0; u < Unroll; ++u) {
            if (remaining[u] >= Lanes) {
                (inputs.spread(walk, u), ...);
                Pack<Out, Lanes> results;
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) {
                    results.lanes[lane] = Out(function(inputs.packs[u].lanes[lane]...));
                }
                if (!is_collected) results.store(out + places[u].offsets[0]);
                else if constexpr (IS_NARROW<Out>) results.store(Collector::slot(u));
            } else if constexpr (Lanes > 1) {
#pragma unroll 1
                for (int lane = 0; lane < remaining[u]; ++lane) {
                    out[places[u].offsets[0] + lane] =
                        Out(function(inputs.element(walk, places[u], lane)...));
                }
            }
        }
        if constexpr (IS_NARROW<Out>) {
            if (is_collected) Collector::store(out);
        }
    }
};

}  // namespace gpuops
