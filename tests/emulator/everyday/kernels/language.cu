#include <cassert>
#include <cstdio>

namespace maths {
template <class T, int FACTOR>
__global__ void scale(const T* __restrict__ x, T* __restrict__ out) {
    out[threadIdx.x] = __ldg(x + threadIdx.x) * FACTOR;
}
}  // namespace maths

__global__ void rotate(const float* x, const int* y, float* out) {
    extern __shared__ float floats[];
    int* ints = reinterpret_cast<int*>(floats + blockDim.x);
    floats[threadIdx.x] = x[threadIdx.x];
    ints[threadIdx.x] = y[threadIdx.x];
    __syncthreads();
    const int next = (threadIdx.x + 1) % blockDim.x;
    out[threadIdx.x] = floats[next] + ints[next];
}

__constant__ float weights[3] = {0.5f, -2, 8};
__device__ int launches = 10;

__global__ void weigh(float* out) {
    out[threadIdx.x] = weights[threadIdx.x] * launches;
    __syncthreads();
    if (threadIdx.x == 0) ++launches;
}

__global__ void coordinates(int* out) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y, height = gridDim.y * blockDim.y;
    const int z = blockIdx.z * blockDim.z + threadIdx.z;
    out[(z * height + y) * width + x] = 10000 * z + 100 * y + x;
}

struct Polynomial {
    short degree;
    double coefficients[4];
};

__device__ __noinline__ double horner(Polynomial p, double x) {
    double value = 0;
    for (int i = p.degree; i >= 0; --i) value = value * x + p.coefficients[i];
    return value;
}

__device__ __noinline__ double2 both_signs(const Polynomial& p, double x) {
    return {horner(p, x), horner(p, -x)};
}

__global__ void evaluate(const __grid_constant__ Polynomial p, double2* out) {
    out[threadIdx.x] = both_signs(p, threadIdx.x);
}

__global__ void choose(const int* x, int* out) {
    const int v = x[threadIdx.x];
    int& result = out[threadIdx.x];
    switch (threadIdx.x) {
        case 0: result = v + 1; break;
        case 1: result = v * v; break;
        case 2: result = -v; break;
        case 3: result = v / 3; break;
        case 4: result = v & 6; break;
        case 5: result = abs(v); break;
        case 6: result = v << 2; break;
        case 7: return;
        case 8: result = min(v, 0); break;
        default: result = 7;
    }
}

__device__ __noinline__ float twice(float x) { return 2 * x; }
__device__ __noinline__ float square(float x) { return x * x; }
__device__ float (*formulas[3])(float) = {twice, square, nullptr};

struct Shape {
    __device__ virtual float area(float size) const = 0;
};
struct Square : Shape {
    __device__ float area(float size) const override { return size * size; }
};
struct Triangle : Shape {
    __device__ float area(float size) const override { return size * size / 2; }
};

__global__ void dispatch(const int* which, float* out) {
    Square a;
    Triangle b;
    const Shape* shapes[] = {&a, &b};
    const int t = threadIdx.x;
    out[t] = formulas[which[t]](3) + 100 * shapes[t % 2]->area(4);
}

__global__ void report(const float* x) {
    printf("plain 100%%\n");
    printf("%d %5u|%-4x|%lld %hd %c %s|%.2s|%6s\n", -1, 2u, 255, -(1LL << 40), short(-3), 'z',
           "text", "text", "ab");
    printf("%f %.2e %g %+08.3f %f %lu %#o\n", x[0], x[0], 1e-10, -2.5, x[1], sizeof(double), 8);
}

__global__ void count_off(void*) { printf("thread %d of block %d\n", threadIdx.x, blockIdx.x); }

__global__ void print_once(int* out) {
    printf("once\n");
    const int absent = __shfl_down_sync(1, *out, 1);
    if (*out == 5) *out = absent;
}

__global__ void print_text(const char* text) { printf("%s\n", text); }

__global__ void checked_root(const float* x, float* out) {
    assert(x[threadIdx.x] >= 0);
    out[threadIdx.x] = sqrtf(x[threadIdx.x]);
}
