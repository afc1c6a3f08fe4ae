#include <mma.h>
using namespace nvcuda::wmma;

// The transpose of 2 A B + C, all 32 x 32, with B given by columns. Warps take tiles in turn.
template <class Input, class Precision, class Sum, int M, int N, int K>
__global__ void scaled_gemm(const Input* a, const Input* b, const Sum* c, Sum* out) {
    for (int tile = threadIdx.x / 32; tile < 32 / M * (32 / N); tile += blockDim.x / 32) {
        const int row = tile / (32 / N) * M, column = tile % (32 / N) * N;
        fragment<matrix_a, M, N, K, Precision, row_major> of_a;
        fragment<matrix_b, M, N, K, Precision, col_major> of_b;
        fragment<accumulator, M, N, K, Sum> sums, of_c;
        fill_fragment(sums, 0);
        for (int k = 0; k < 32; k += K) {
            load_matrix_sync(of_a, a + row * 32 + k, 32);
            load_matrix_sync(of_b, b + column * 32 + k, 32);
            mma_sync(sums, of_a, of_b, sums);
        }
        load_matrix_sync(of_c, c + row * 32 + column, 32, mem_row_major);
        for (int i = 0; i < sums.num_elements; ++i) sums.x[i] = Sum(2) * sums.x[i] + of_c.x[i];
        store_matrix_sync(out + column * 32 + row, sums, 32, mem_col_major);
    }
}

// relu(A B) C. Like attention kernels, it relies on wmma's fragments being laid out as mma's are.
__global__ void chain(const half* a, const half* b, const half* c, float* out) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    fill_fragment(sums, 0);
    mma_sync(sums, left, right, sums);
    for (int i = 0; i < left.num_elements; ++i) left.x[i] = fmaxf(sums.x[i % 8], 0);
    load_matrix_sync(right, c, 16);
    fill_fragment(sums, 0);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(out, sums, 16, mem_row_major);
}
