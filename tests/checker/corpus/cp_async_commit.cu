// A three-stage cp.async GEMM commits each copy after the wait, so the next tile may not have landed when it is
// read. It should give a @ b.
#include <cuda_pipeline.h>
constexpr int STAGES = 3;
__global__ void gemm(const float* a, const float* b, float* c, int M, int N, int K) {
    __shared__ float sa[STAGES][16][16], sb[STAGES][16][16];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx, tiles = (K + 15) / 16;
    auto fetch = [&](int t) {
        if (t >= tiles) return;
        const int s = t % STAGES, k0 = t * 16;
        if (row < M && k0 + tx < K) __pipeline_memcpy_async(&sa[s][ty][tx], a + row * K + k0 + tx, 4);
        else sa[s][ty][tx] = 0;
        if (col < N && k0 + ty < K) __pipeline_memcpy_async(&sb[s][ty][tx], b + (k0 + ty) * N + col, 4);
        else sb[s][ty][tx] = 0;
    };
    for (int t = 0; t < STAGES - 1; ++t) { fetch(t); __pipeline_commit(); }
    __pipeline_wait_prior(STAGES - 2);
    __syncthreads();
    float sum = 0;
    for (int t = 0; t < tiles; ++t) {
        fetch(t + STAGES - 1);
#ifndef BUG
        __pipeline_commit();
#endif
        for (int k = 0; k < 16; ++k) sum += sa[t % STAGES][ty][k] * sb[t % STAGES][k][tx];
        __pipeline_wait_prior(STAGES - 2);
#ifdef BUG
        __pipeline_commit();
#endif
        __syncthreads();
    }
    if (row < M && col < N) c[row * N + col] = sum;
}
