// An m16n8k16 mma is handed A's third register twice and its second never, so rows 8 to 15 of each tile are wrong.
// It should give a @ b.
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
// One warp for each 16 x 8 tile.
__global__ void gemm(const half* a, const half* b, float* c, int M, int N, int K) {
    __shared__ __align__(16) half sa[16][16], sb[16][8];
    const int lane = threadIdx.x, row = blockIdx.y * 16, col = blockIdx.x * 8;
    float sum[4] = {};
    for (int k = 0; k < K; k += 16) {
        for (int i = lane; i < 256; i += 32)
            sa[i / 16][i % 16] = row + i / 16 < M && k + i % 16 < K ? a[(row + i / 16) * K + k + i % 16] : __float2half(0);
        for (int i = lane; i < 128; i += 32)
            sb[i / 8][i % 8] = k + i / 8 < K && col + i % 8 < N ? b[(k + i / 8) * N + col + i % 8] : __float2half(0);
        __syncthreads();
        unsigned fa[4], fb[2];
        load_x4(fa, &sa[lane % 16][lane / 16 * 8]);
        load_x2_trans(fb, &sb[lane % 16][0]);
#ifdef BUG
        fa[1] = fa[2];
#endif
        mma_k16(sum, fa, fb);
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i) {
        const int y = row + lane / 4 + i / 2 * 8, x = col + lane % 4 * 2 + i % 2;
        if (y < M && x < N) c[y * N + x] = sum[i];
    }
}
