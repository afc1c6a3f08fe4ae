// Exact conversions of the tensor cores' inputs, on their bits.
#pragma once

#include "float8.cuh"
#include "mma.cuh"

// To two pairs of float16, which holds every float8.
struct Pairs {
    unsigned low, high;
};

__device__ inline Pairs as_float16(unsigned four, gpuops::float8_e5m2) {
    return {__byte_perm(four, 0, 0x1404), __byte_perm(four, 0, 0x3424)};
}

__device__ inline Pairs as_float16(unsigned four, gpuops::float8_e4m3fn) {
    const auto pair = [](unsigned two) {
        unsigned wide;
#if __CUDA_ARCH__ >= 890
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(wide) : "h"((unsigned short)two));
#else
        // In float16's fields a value is 256 times too small. Only NaN carries into the top exponent.
        const unsigned spread = __byte_perm(two, 0, 0x1404), size = (spread & 0x7F007F00) >> 1;
        const unsigned small = (spread & 0x80008000) | size | ((size + 0x00800080) & 0x40004000);
        asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(wide) : "r"(small), "r"(0x5C005C00));
#endif
        return wide;
    };
    return {pair(four), pair(four >> 16)};
}

template <class Format>
__device__ float as_float(unsigned bits);

template <>
__device__ inline float as_float<float>(unsigned bits) { return __uint_as_float(bits); }

template <>
__device__ inline float as_float<__nv_bfloat16>(unsigned bits) { return __uint_as_float(bits << 16); }

template <>
__device__ inline float as_float<__half>(unsigned bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}
