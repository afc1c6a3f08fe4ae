// Quantisers and dequantisers. Each is right with a FAULT of 0.
#include <cuda_fp8.h>

#define EACH(i, n) for (long long i = blockIdx.x * 256LL + threadIdx.x; i < n; i += gridDim.x * 256LL)

enum Fault { NONE, OVERFLOWS, TRUNCATES, CLAMPS_AT_240, THROUGH_BFLOAT16, FLUSHES, SKIPS_ONE };

extern "C" __global__ void quantise(const float* x, float scale, __nv_fp8_storage_t* y, long long n, int is_e5m2,
                                    int fault) {
    EACH(i, n - (fault == SKIPS_ONE)) {
        float value = x[i] * (1 / scale);
        if (fault == TRUNCATES) value = __uint_as_float(__float_as_uint(value) & 0xFFF00000);
        if (fault == CLAMPS_AT_240 && fabsf(value) > 240) value = copysignf(240, value);
        if (fault == THROUGH_BFLOAT16) value = __bfloat162float(__float2bfloat16(value));
        y[i] = __nv_cvt_float_to_fp8(value, fault == OVERFLOWS ? __NV_NOSAT : __NV_SATFINITE,
                                     is_e5m2 ? __NV_E5M2 : __NV_E4M3);
    }
}

extern "C" __global__ void dequantise(const __nv_fp8_e4m3* x, float* y, long long n, int fault) {
    EACH(i, n) {
        const float value = float(x[i]);
        y[i] = fault == FLUSHES && fabsf(value) < 0.015625f ? copysignf(0, value) : value;
    }
}

// A thread for each row, with a scale of its own.
extern "C" __global__ void quantise_rows(const __nv_fp8_e5m2* x, __nv_fp8_e4m3* y, long long rows, long long cols) {
    EACH(row, rows) {
        float largest = 1e-4f;
        for (long long i = row * cols; i < (row + 1) * cols; ++i) largest = fmaxf(largest, fabsf(float(x[i])));
        for (long long i = row * cols; i < (row + 1) * cols; ++i) y[i] = __nv_fp8_e4m3(float(x[i]) * (448 / largest));
    }
}

extern "C" __global__ void widen_packs(const __nv_fp8x4_e4m3* __restrict__ x, __nv_fp8_e5m2 gain,
                                       __nv_fp8x2_e5m2* y, long long n) {
    EACH(i, n / 4) {
        const float4 v = float4(x[i]);
        y[2 * i] = __nv_fp8x2_e5m2(float2{v.x * float(gain), v.y * float(gain)});
        y[2 * i + 1] = __nv_fp8x2_e5m2(float2{v.z * float(gain), v.w * float(gain)});
    }
}
