// A whole program for nvcc. main() { in a comment, and braces in strings, must not confuse anyone.
#include <cuda_runtime.h>
#include <stdio.h>

#include <iostream>
#include <vector>

using namespace std;

#define CHECK(call)                                         \
    do {                                                    \
        if ((call) != cudaSuccess) fprintf(stderr, "}\n");  \
    } while (0)
#define DEVICE __device__ __forceinline__

const int OFFSET = 1'000, UNUSED = 2;
typedef std::vector<float> Floats;
static Floats history = {1, 2};

struct Timer {
    cudaEvent_t start;
    Timer();
};
Timer::Timer() { cudaEventCreate(&start); }
void slope() { cudaDeviceSynchronize(); }  // device code has the same word

struct Affine {
    float slope;
};

template <class T> constexpr int divisor() { return 1; }
template <> constexpr int divisor<long long>() { return 2; }
constexpr float half_of(float x) { return x / divisor<int64_t>(); }

namespace detail {
DEVICE float apply(Affine f, float x) { return f.slope * half_of(x) + OFFSET; }

template <class T> void show(const vector<T>& values) {
    for (T each : values) cout << each << '}' << endl;
}
}  // namespace detail

extern "C" {
__global__ void shift(float* x) { x[threadIdx.x] = detail::apply({3}, x[threadIdx.x]); }

void launch(float* x, cudaStream_t stream = 0) { shift<<<1, 2, 0, stream>>>(x); }
}

int main(int argc, char** argv) {
    Timer timer;
    float* x;
    CHECK(cudaMalloc(&x, 8));
#ifdef VERBOSE
    detail::show(history);
#endif
#pragma unroll
    for (int i = 0; i < 2; ++i) launch(x);
}
