// Attention's weighted sum of values is kept in float16 mma accumulators, which overflow before the division by the
// weights' sum. 512 values of 200 with weight 1 should average to 200, not inf.
#include <cuda_fp16.h>
__device__ void load_x4(unsigned* r, const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}
__device__ void load_x2_trans(unsigned* r, const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(r[0]), "=r"(r[1]) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}
__device__ void mma_k16(float* c, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
__device__ void mma_k16(unsigned* c, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
                 : "+r"(c[0]), "+r"(c[1]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
// One warp for each 16 x 8 tile.
__global__ void average(const half* p, const half* v, half* out, int M, int N, int K) {
    __shared__ __align__(16) half sp[16][16], sv[16][8];
    const int lane = threadIdx.x, row = blockIdx.y * 16, col = blockIdx.x * 8;
#ifdef BUG
    unsigned sum[2] = {};
#else
    float sum[4] = {};
#endif
    float weight[2] = {};
    for (int k = 0; k < K; k += 16) {
        for (int i = lane; i < 256; i += 32)
            sp[i / 16][i % 16] = row + i / 16 < M && k + i % 16 < K ? p[(row + i / 16) * K + k + i % 16] : __float2half(0);
        for (int i = lane; i < 128; i += 32)
            sv[i / 8][i % 8] = k + i / 8 < K && col + i % 8 < N ? v[(k + i / 8) * N + col + i % 8] : __float2half(0);
        __syncthreads();
        unsigned fp[4], fv[2];
        load_x4(fp, &sp[lane % 16][lane / 16 * 8]);
        load_x2_trans(fv, &sv[lane % 16][0]);
        mma_k16(sum, fp, fv);
        for (int i = 0; i < 32; ++i) weight[i / 16] += (float)sp[lane / 4 + i / 16 * 8][i % 16];
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) {
        const int y = row + lane / 4 + i / 2 * 8, x = col + lane % 4 * 2 + i % 2;
#ifdef BUG
        const float total = __ushort_as_half((unsigned short)(sum[i / 2] >> i % 2 * 16));
#else
        const float total = sum[i];
#endif
        if (y < M && x < N) out[y * N + x] = total / weight[i / 2];
    }
}
