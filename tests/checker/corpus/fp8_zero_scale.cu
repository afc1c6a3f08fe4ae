// Per-token fp8 quantisation divides by a scale of 0 on a row of zeros and stores NaN codes. The codes should be
// 0.
#include <cuda_fp8.h>
// One warp a row. The greatest magnitude skips NaN.
__global__ void quantise(const float* x, unsigned char* codes, float* scales, long long cols) {
    const long long base = blockIdx.x * cols;
    float top = 0;
    for (long long c = threadIdx.x; c < cols; c += 32) top = fmaxf(top, fabsf(x[base + c]));
    for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, d));
    const float scale = top / 448;
#ifdef BUG
    const float divisor = scale;
#else
    const float divisor = scale == 0 ? 1 : scale;
#endif
    for (long long c = threadIdx.x; c < cols; c += 32) codes[base + c] = __nv_cvt_float_to_fp8(x[base + c] / divisor, __NV_SATFINITE, __NV_E4M3);
    if (threadIdx.x == 0) scales[blockIdx.x] = scale;
}
