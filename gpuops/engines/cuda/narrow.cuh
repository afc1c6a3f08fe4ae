// Moves an operand that is narrower than the others, such as a mask, 16 bytes at a time too.
// Each thread needs only a few bytes of it. So some lanes move their whole warp's share in one
// request, and the warp scatters or gathers it through shared memory.
#pragma once

#include "pack.cuh"

namespace gpuops {

// A block covers `Unroll` runs of `Threads` vectors. `Position` gives each operand its own memory.
template <int Position, class T, int Lanes, int Unroll, int Threads>
struct Narrow {
    using Vector = Pack<T, Lanes>;

    static constexpr unsigned RUN_CHUNKS = 32 * sizeof(Vector) / sizeof(uint4);  // of a warp
    static constexpr unsigned CHUNKS = Unroll * RUN_CHUNKS;
    static_assert(CHUNKS <= 32);

    static __device__ bool suits(const T* data) {
        return reinterpret_cast<unsigned long long>(data) % sizeof(uint4) == 0;
    }

    static __device__ uint4 load(const T* data) {
        return lane() < CHUNKS ? reinterpret_cast<const uint4*>(data)[place()] : uint4{};
    }

    static __device__ void deal(uint4 chunk, Vector (&vectors)[Unroll]) {
        if (lane() < CHUNKS) chunks()[lane()] = chunk;
        __syncwarp();
#pragma unroll
        for (int u = 0; u < Unroll; ++u) vectors[u].load(slot(u));
    }

    // Where the thread's vector for a run waits for `store`.
    static __device__ T* slot(int u) {
        return reinterpret_cast<T*>(chunks()) + (32 * u + lane()) * Lanes;
    }

    static __device__ void store(T* data) {
        __syncwarp();
        if (lane() < CHUNKS) reinterpret_cast<uint4*>(data)[place()] = chunks()[lane()];
    }

private:
    static constexpr unsigned WARPS = Threads / 32;

    static __device__ unsigned lane() { return threadIdx.x % 32; }
    static __device__ unsigned warp() { return threadIdx.x / 32; }

    static __device__ uint4* chunks() {
        __shared__ uint4 all[WARPS][CHUNKS];
        return all[warp()];
    }

    // Of this lane's chunk, among all of the operand's.
    static __device__ size_t place() {
        const unsigned run = lane() / RUN_CHUNKS * WARPS + warp();
        return size_t(blockIdx.x) * (WARPS * CHUNKS) + (run * RUN_CHUNKS + lane() % RUN_CHUNKS);
    }
};

}  // namespace gpuops
