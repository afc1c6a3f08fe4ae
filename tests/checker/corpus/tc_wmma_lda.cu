// A wmma GEMM gives A the leading dimension M, which is right only when M equals K. It should give a @ w.T.
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;
// One warp for each 16 x 16 tile. M, N and K are multiples of 16.
__global__ void gemm(const half* a, const half* w, float* c, int M, int N, int K) {
    const int row = blockIdx.y * 16, col = blockIdx.x * 16;
#ifdef BUG
    const int lda = M;
#else
    const int lda = K;
#endif
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> fa;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> fb;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0.0f);
    for (int k = 0; k < K; k += 16) {
        wmma::load_matrix_sync(fa, a + row * lda + k, lda);
        wmma::load_matrix_sync(fb, w + col * K + k, K);
        wmma::mma_sync(sum, fa, fb, sum);
    }
    wmma::store_matrix_sync(c + row * N + col, sum, N, wmma::mem_row_major);
}
