#include <cuda_pipeline.h>

// Sums the rows of x, reversed, and fetches each row while it works on the one before.
__global__ void double_buffered(const float4* x, float* out, int rows, int in_flight) {
    __shared__ float4 stages[2][32];
    const int t = threadIdx.x;
    float total = 0;
    __pipeline_memcpy_async(&stages[0][t], x + t, 16);
    __pipeline_commit();
    for (int row = 0; row < rows; ++row) {
        if (row + 1 < rows) __pipeline_memcpy_async(&stages[~row & 1][t], x + 32 * row + 32 + t, 16);
        __pipeline_commit();
        __pipeline_wait_prior(in_flight);
        __syncthreads();
        const float4 v = stages[row & 1][31 - t];
        total += v.x + v.y + v.z + v.w;
        __syncthreads();
    }
    out[t] = total;
}

// The last copies run past the end of x, and are told to fill the rest with zeros.
__global__ void padded(const char* x, char* out, int n) {
    __shared__ __align__(16) char staged[64];
    const int start = 16 * threadIdx.x, present = max(0, min(16, n - start));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\n cp.async.wait_all;"
                 :: "r"(unsigned(__cvta_generic_to_shared(staged + start))), "l"(x + start),
                    "r"(present) : "memory");
    for (int i = start; i < start + 16; ++i) out[i] = staged[i];
}

__global__ void many(const int* x, int* out, int n) {
    __shared__ int staged[200];
    for (int i = 0; i < n; ++i) __pipeline_memcpy_async(staged + i, x + n - 1 - i, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    for (int i = 0; i < n; ++i) out[i] = staged[i];
}
