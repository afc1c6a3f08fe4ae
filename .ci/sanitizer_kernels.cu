// Faulty kernels and their mended twins, for one block of 64 threads and 64 elements.
// None can hang a GPU. Every race is in shared memory, since racecheck sees no other.
#define KERNEL(name) extern "C" __global__ void name(const int* x, int* out)

template <bool Synchronised>
__device__ void reverse(const int* x, int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    if (Synchronised) __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x];
}
KERNEL(read_after_write) { reverse<false>(x, out); }
KERNEL(read_after_write_mended) { reverse<true>(x, out); }

template <bool Synchronised>
__device__ void reuse_tile(const int* x, int* out) {
    __shared__ int tile[64];
    int sum = 0;
    for (int round = 1; round <= 2; ++round) {
        tile[threadIdx.x] = round * x[threadIdx.x];
        __syncthreads();
        sum += tile[63 - threadIdx.x];
        if (Synchronised) __syncthreads();
    }
    out[threadIdx.x] = sum;
}
KERNEL(write_after_read) { reuse_tile<false>(x, out); }
KERNEL(write_after_read_mended) { reuse_tile<true>(x, out); }

template <bool Atomic>
__device__ void largest(const int* x, int* out) {
    __shared__ int top;
    if (threadIdx.x == 0) top = 0;
    __syncthreads();
    if (Atomic) atomicMax(&top, x[threadIdx.x]);
    else top = x[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = top;
}
KERNEL(write_after_write) { largest<false>(x, out); }
KERNEL(write_after_write_mended) { largest<true>(x, out); }

template <bool Synchronised>
__device__ void warp_sum(const int* x, int* out) {
    __shared__ volatile int partial[64];
    const int t = threadIdx.x;
    partial[t] = x[t];
    __syncthreads();
    for (int half = 16; half > 0; half /= 2) {
        if (t % 32 < half) partial[t] = partial[t] + partial[t + half];
        if (Synchronised) __syncwarp();
    }
    out[t] = partial[t];
}
KERNEL(warp_in_lockstep) { warp_sum<false>(x, out); }
KERNEL(warp_in_lockstep_mended) { warp_sum<true>(x, out); }

// The masks name the first 16 lanes. With 17 callers, one is left out.
template <int Callers>
__device__ void sync_half_warp(const int* x, int* out) {
    __shared__ int tile[64];
    const unsigned mask = __ballot_sync(0xffffffffu, x[threadIdx.x] <= 16);
    tile[threadIdx.x] = x[threadIdx.x];
    if (threadIdx.x < Callers) {
        __syncwarp(mask);
        out[threadIdx.x] = tile[threadIdx.x < 16 ? 15 - threadIdx.x : threadIdx.x];
    }
}
KERNEL(syncwarp_mask) { sync_half_warp<17>(x, out); }
KERNEL(syncwarp_mask_mended) { sync_half_warp<16>(x, out); }

template <int Callers>
__device__ void shuffle_half_warp(const int* x, int* out) {
    const unsigned mask = __ballot_sync(0xffffffffu, x[threadIdx.x] <= 16);
    if (threadIdx.x < Callers) out[threadIdx.x] = __shfl_sync(mask, x[threadIdx.x], 0);
}
KERNEL(shuffle_mask) { shuffle_half_warp<17>(x, out); }
KERNEL(shuffle_mask_mended) { shuffle_half_warp<16>(x, out); }
