// C = A B in float16, as people write it: a 128 x 128 tile a block, two stages of cp.async,
// ldmatrix and mma. M and N are multiples of 128, and K of 32.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

constexpr int TILE = 128, DEPTH = 32, PAD = 8;

__device__ void load_x4(unsigned* r, const half* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row)));
}

__device__ void load_x4_trans(unsigned* r, const half* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row)));
}

__device__ void mma(float* c, const unsigned* a, const unsigned* b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Eight warps, each with 64 x 32 of the tile.
__global__ void __launch_bounds__(256) gemm(const half* a, const half* b, half* c, int N, int K) {
    __shared__ __align__(16) half tile_a[2][TILE][DEPTH + PAD], tile_b[2][DEPTH][TILE + PAD];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int top = warp / 4 * 64, left = warp % 4 * 32;
    a += blockIdx.y * TILE * K;
    b += blockIdx.x * TILE;
    c += blockIdx.y * TILE * N + blockIdx.x * TILE;

    const auto fetch = [&](int k) {
        const int stage = k / DEPTH % 2;
        for (int i = threadIdx.x * 8; i < TILE * DEPTH; i += 256 * 8) {
            const int m = i / DEPTH, along = i % DEPTH, down = i / TILE, n = i % TILE;
            __pipeline_memcpy_async(&tile_a[stage][m][along], a + m * K + k + along, 16);
            __pipeline_memcpy_async(&tile_b[stage][down][n], b + (k + down) * N + n, 16);
        }
        __pipeline_commit();
    };

    float sums[4][4][4] = {};
    fetch(0);
    for (int k = 0; k < K; k += DEPTH) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (k + DEPTH < K) fetch(k + DEPTH);
        const int stage = k / DEPTH % 2, row = lane % 16, column = lane / 16 * 8;
#pragma unroll
        for (int step = 0; step < DEPTH; step += 16) {
            unsigned of_a[4][4], of_b[2][4];
#pragma unroll
            for (int i = 0; i < 4; ++i) load_x4(of_a[i], &tile_a[stage][top + 16 * i + row][step + column]);
#pragma unroll
            for (int j = 0; j < 2; ++j) load_x4_trans(of_b[j], &tile_b[stage][step + row][left + 16 * j + column]);
#pragma unroll
            for (int i = 0; i < 16; ++i) mma(sums[i / 4][i % 4], of_a[i / 4], of_b[i % 4 / 2] + i % 2 * 2);
        }
    }
#pragma unroll
    for (int i = 0; i < 32; ++i) {
        const int row = top + i / 8 * 16 + i % 2 * 8 + lane / 4, column = left + i / 2 % 4 * 8 + lane % 4 * 2;
        const float* pair = sums[i / 8][i / 2 % 4] + i % 2 * 2;
        *(half2*)(c + row * N + column) = __floats2half2_rn(pair[0], pair[1]);
    }
}
