#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define INPUT(type, name) const type* __restrict__ name
typedef float real;
using Output = half*;
enum class Mode : short { fast };
struct Options { int a; };

extern "C" __global__ void typed(
    INPUT(real, x), const Output out, __nv_bfloat16 const* /* float* */ b,
    const volatile uint8_t mask[], const int64_t (*rows)[4], const float4* vectors, void* any,
    float** pointers, const size_t n, bool flag, double scale, Mode mode, Options options) {}
