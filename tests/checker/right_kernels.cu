// Correct kernels of forms other than the two in faults/.
#include <cuda_fp16.h>

__global__ void saxpy(int n, float a, const float* x, float* y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void atomic_sum(const float* x, float* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(out, x[i]);
}

__global__ void histogram(const unsigned char* x, int* bins, int n) {
    __shared__ int own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) atomicAdd(&own[x[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

__device__ float block_sum(float value) {
    __shared__ float partial[256];
    partial[threadIdx.x] = value;
    for (int half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    __syncthreads();
    return partial[0];
}

__global__ void dot(const float* x, const float* y, float* out, long long n) {
    float sum = 0;
    for (long long i = threadIdx.x; i < n; i += 256) sum += x[i] * y[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) *out = sum;
}

__global__ void partial_sums(const float* x, float* sums, long long n) {
    float sum = 0;
    for (long long i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void matmul(const float* a, const float* b, float* out, int m, int k, int n) {
    __shared__ float a_tile[16][16], b_tile[16][16];
    const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (int start = 0; start < k; start += 16) {
        const int across = start + threadIdx.x, down = start + threadIdx.y;
        a_tile[threadIdx.y][threadIdx.x] = row < m && across < k ? a[row * k + across] : 0;
        b_tile[threadIdx.y][threadIdx.x] = down < k && column < n ? b[down * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < 16; ++i) sum += a_tile[threadIdx.y][i] * b_tile[i][threadIdx.x];
        __syncthreads();
    }
    if (row < m && column < n) out[row * n + column] = sum;
}

__global__ void sine_and_sign(const __half* x, __half* sine, bool* is_negative, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sine[i] = sinf(x[i]), is_negative[i] = float(x[i]) < 0;
}

__global__ void gather(const float* table, const int* indices, float* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = table[indices[i]];
}
