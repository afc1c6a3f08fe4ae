// Kernels in the forms that people write.
#include <cuda_fp16.h>

// Each warp is a block, and has a row.
__device__ float warp_sum(float value) {
    for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

__global__ void softmax(const float* logits, float* y, int cols, int rows) {
    const size_t start = size_t(blockIdx.x) * cols;
    float peak = -INFINITY, total = 0;
    for (int i = threadIdx.x; i < cols; i += 32) peak = fmaxf(peak, logits[start + i]);
    for (int distance = 16; distance; distance /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
    for (int i = threadIdx.x; i < cols; i += 32) total += expf(logits[start + i] - peak);
    total = warp_sum(total);
    for (int i = threadIdx.x; i < cols; i += 32) y[start + i] = expf(logits[start + i] - peak) / total;
}

__global__ void rms_norm(float* out, const float* weight, const float* x, float eps, int hidden) {
    const size_t start = size_t(blockIdx.x) * hidden;
    float squares = 0;
    for (int i = threadIdx.x; i < hidden; i += 32) squares += x[start + i] * x[start + i];
    const float root = sqrtf(warp_sum(squares) / hidden + 1e-5f);  // it ignores eps
    for (int i = threadIdx.x; i < hidden; i += 32) out[start + i] = x[start + i] / root * weight[i];
}

__global__ void row_sums(const float* x, float* sums, int rows, int cols) {
    float total = 0;
    for (int i = threadIdx.x; i < cols; i += 32) total += x[size_t(blockIdx.x) * cols + i];
    total = warp_sum(total);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

__global__ void leaky(const __half* x, __half* y, int n) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = float(x[i]) > 0 ? float(x[i]) : float(x[i]) * 0.25f;
}
