extern "C" __global__ void unmangled(float* x) { *x = 1; }
__global__ void plain(float* x) { *x = 2; }

namespace outer {
namespace inner {
__global__ void nested(float* x) { *x = 3; }
}

template <class T, int N>
__global__ void __launch_bounds__(32) constant(T* x) { *x = N; }
}  // namespace outer

namespace {
__global__ void hidden(float* x) { *x = 4; }
}

__global__ void overloaded(float* x) { *x = 5; }
__global__ void overloaded(int* x) { *x = 6; }
