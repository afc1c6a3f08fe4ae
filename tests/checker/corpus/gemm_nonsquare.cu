// A tiled GEMM steps through the rows of B by K, which is right only when K equals N. It should give a @ b.
__global__ void gemm(const float* a, const float* b, float* c, int M, int N, int K) {
    __shared__ float sa[16][16], sb[16][16];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
#ifdef BUG
    const int ldb = K;
#else
    const int ldb = N;
#endif
    float sum = 0;
    for (int k0 = 0; k0 < K; k0 += 16) {
        sa[ty][tx] = row < M && k0 + tx < K ? a[row * K + k0 + tx] : 0;
        sb[ty][tx] = col < N && k0 + ty < K ? b[(k0 + ty) * ldb + col] : 0;
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += sa[ty][k] * sb[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) c[row * N + col] = sum;
}
