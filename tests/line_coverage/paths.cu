// Each way in which the compiler parts a line from its source.
#include "paths.cuh"

#define LEAVE_IF(condition) if (condition) return

__device__ __noinline__ float far(float v) { return sinf(v) + 2; }

template <typename T> __device__ void convert(const T* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    LEAVE_IF(i >= n);
    float v = x[i];
    if (v < 0) {
        v = v * 3 + 1;
    } else {
        v = v - 2;
    }
    if (n == 12345) {
        v = 7;
    }
    if (n == 99)
        v = far(v);
    if (v == 98)
        y[n] = 1;  // LCOV_EXCL_LINE
    // LCOV_EXCL_START
    if (i == 97000)
        y[n] = 2;
    // LCOV_EXCL_STOP
    if (n * i == 961) y[n] = 3;  // LCOV_EXCL_BR_LINE
    y[i] = squashed(v)
        + fmodf(v, 3);
    atomicAdd(y + i, i % 2 ?
        0.25f : 0.75f);
}

extern "C" __global__ void floats(const float* x, float* y, int n) { convert(x, y, n); }
extern "C" __global__ void integers(const int* x, float* y, int n) { convert(x, y, n); }

extern "C" __global__ void hoists(const float* x, float* y, int n, float scale) {
    const float early = scale * 9;
#pragma unroll 1
    for (int j = 0; j < n; j++) {
        if (x[j] > 1000)
            y[j] = scale * scale;
    }
    y[n] = n == 77 ? early : scale;
}

extern "C" __global__ void faults(float* y, int n) {
    y[0] = 11;
    y[n] = 12;
    y[1] = 13;
}

extern "C" __global__ void discards(const float* unwritten, volatile float* y) {
    __shared__ volatile float sink;
    if (*unwritten > 1e30f)
        sink = 21;
    *y = 22;
}

extern "C" __global__ void idle(float* y) {
    *y = 31;
}
