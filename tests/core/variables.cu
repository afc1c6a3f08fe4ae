__constant__ float weights[4] = {1, 2, 3, 4};
__device__ int calls;
namespace filter { __constant__ double bias; }
static __constant__ int shift;
__constant__ int only_for_other;

__global__ void weigh(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * weights[(i + shift) & 3] + (float)filter::bias;
    if (i == 0) ++calls;
}

__global__ void other(float* y) { *y = weights[0] + only_for_other + calls++; }

template <int I> __global__ void pick(float* y) { *y = weights[I]; }
