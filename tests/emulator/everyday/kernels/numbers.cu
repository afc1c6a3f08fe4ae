#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

template <class Pair> __device__ void pair_arithmetic(const Pair* x, const Pair* y, Pair* out) {
    const int t = threadIdx.x, n = blockDim.x;
    const Pair a = x[t], b = y[t];
    const Pair results[] = {
        a + b, a * b, __hfma2(a, b, a), __hmax2(a, b), __habs2(__hneg2(a)),
        __hgt2(a, b), __lowhigh2highlow(a), __shfl_xor_sync(~0u, a, 1), h2floor(a),
        h2exp(a), h2sqrt(__habs2(a)), h2rcp(b), __h2div(a, b),
    };
    for (int i = 0; i < 13; ++i) out[i * n + t] = results[i];
}

__global__ void halves(const half2* x, const half2* y, half2* out) { pair_arithmetic(x, y, out); }

__global__ void bfloats(const nv_bfloat162* x, const nv_bfloat162* y, nv_bfloat162* out) {
    pair_arithmetic(x, y, out);
}

__global__ void narrow(const float2* x, half2* h, nv_bfloat162* b, float2* back) {
    const int t = threadIdx.x;
    h[t] = __float22half2_rn(x[t]);
    b[t] = __floats2bfloat162_rn(x[t].x, x[t].y);
    back[t] = {__high2float(h[t]), __bfloat1622float2(b[t]).x};
}

template <class Byte> __device__ void through_float8(const float* x, Byte* bytes, float* back) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    back[i] = float(bytes[i]);
    bytes[i] = Byte(x[i]);
}

__global__ void e4m3(const float* x, __nv_fp8_e4m3* b, float* back) { through_float8(x, b, back); }
__global__ void e5m2(const float* x, __nv_fp8_e5m2* b, float* back) { through_float8(x, b, back); }

__global__ void fast(const float* x, float* out) {
    const float v = x[threadIdx.x];
    float s, c;
    __sincosf(v, &s, &c);
    const float results[] = {
        __expf(v), __exp10f(v), __logf(v), __log2f(v), s, c, __powf(v, 2.5f), __fdividef(1, v),
        __saturatef(v), expf(v), tanhf(v), rsqrtf(v), v * 1e-20f * x[0] * 1e-20f,
    };
    for (int i = 0; i < 13; ++i) out[i * blockDim.x + threadIdx.x] = results[i];
}

__global__ void packed(const unsigned* x, const unsigned* y, unsigned* out) {
    const unsigned a = x[threadIdx.x], b = y[threadIdx.x];
    const unsigned results[] = {
        __vaddus4(a, b), __vsubss4(a, b), __vabsdiffu4(a, b), __vcmpgts4(a, b), __vavgu4(a, b),
        __vadd2(a, b), __vmaxs2(a, b), __vminu2(a, b), __vimax_s16x2_relu(a, b),
        __vsadu4(a, b), __vsadu2(a, b), unsigned(__dp4a(int(a), int(b), 5)),
        __byte_perm(a, b, 0x0527),
    };
    for (int i = 0; i < 13; ++i) out[i * blockDim.x + threadIdx.x] = results[i];
}
