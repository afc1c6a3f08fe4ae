// Split-K blocks count themselves done without a fence, so the last one may add up partial sums it cannot see
// yet. It should give a @ b.
__global__ void gemm(const float* a, const float* b, float* c, float* parts, unsigned* done, int M, int N, int K) {
    __shared__ bool last;
    const int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
    if (col < N) {
        float sum = 0;
        for (int k = blockIdx.z * 128; k < min(K, (int)blockIdx.z * 128 + 128); ++k) sum += a[row * K + k] * b[k * N + col];
        parts[(blockIdx.z * M + row) * N + col] = sum;
    }
#ifndef BUG
    __threadfence();
#endif
    __syncthreads();
    if (threadIdx.x == 0) last = atomicAdd(done + row * gridDim.x + blockIdx.x, 1) == gridDim.z - 1;
    __syncthreads();
    if (!last || col >= N) return;
    __threadfence();
    float sum = 0;
    for (int z = 0; z < gridDim.z; ++z) sum += __ldcg(parts + (z * M + row) * N + col);
    c[row * N + col] = sum;
}
