// c = a b^T, with one warp for each 16 x 8 tile, and fragments straight from global memory.
#ifdef HALF_SUMS
#include <cuda_fp16.h>
#endif

// 32 bits of a row, with zeros past the matrix.
template <class T>
__device__ unsigned word(const T* x, int rows, int K, int row, int k) {
    unsigned bits = 0;
    for (int i = 0; i < 4 / sizeof(T); ++i)
        if (row < rows && k + i < K) bits |= unsigned(x[row * K + k + i]) << i * 8 * sizeof(T);
    return bits;
}

#define OPERANDS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])

// MMA is the instruction's shape and types. It is not inlined, so that check has a call to follow.
__device__ __noinline__ float4 mma(float4 c, uint4 of_a, uint2 of_b) {
    const unsigned a[] = {of_a.x, of_a.y, of_a.z, of_a.w}, b[] = {of_b.x, of_b.y};
#ifdef HALF_SUMS
    half2 low = __floats2half2_rn(c.x, c.y), high = __floats2half2_rn(c.z, c.w);
    asm("mma.sync.aligned." MMA " {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
        : "+r"((unsigned&)low), "+r"((unsigned&)high) : OPERANDS);
    return {low.x, low.y, high.x, high.y};
#else
    asm("mma.sync.aligned." MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : OPERANDS);
    return c;
#endif
}

// BITS is an unsigned type of the inputs' size. The tiles from `end` on are dropped.
extern "C" __global__ void gemm(const BITS* a, const BITS* b, float* c, int M, int N, int K, int end) {
    constexpr int RUN = 4 / sizeof(BITS);
    const int row = blockIdx.x * 16 + threadIdx.x / 4, first = blockIdx.y * 8, quad = threadIdx.x % 4;
    const int col = first + threadIdx.x / 4;
    float4 sum = {};
    for (int start = 0; start < end; start += 8 * RUN) {
        const int k = start + quad * RUN, far = k + 4 * RUN;
        sum = mma(sum,
                  {word(a, M, K, row, k), word(a, M, K, row + 8, k), word(a, M, K, row, far), word(a, M, K, row + 8, far)},
                  {word(b, N, K, col, k), word(b, N, K, col, far)});
    }
    const float sums[] = {sum.x, sum.y, sum.z, sum.w};
    for (int i = 0; i < 4; ++i) {
        const int y = row + i / 2 * 8, x = first + quad * 2 + i % 2;
        if (y < M && x < N) c[y * N + x] = sums[i];
    }
}

// For bfloat16. It cuts towards zero as a tensor core does, but is none.
extern "C" __global__ void gemm_by_fma(const BITS* a, const BITS* b, float* c, int M, int N, int K, int end) {
    const int y = threadIdx.x / N, x = threadIdx.x % N;
    if (y >= M) return;
    float sum = 0;
    for (int k = 0; k < end; ++k)
        sum = __fmaf_rz(__uint_as_float(a[y * K + k] << 16), __uint_as_float(b[x * K + k] << 16), sum);
    c[y * N + x] = sum;
}
