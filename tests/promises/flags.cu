// Kernels whose verdict hangs on one flag of `gpuops check`.
#define INDEX                                                        \
    const long long i = blockIdx.x * 1LL * blockDim.x + threadIdx.x; \
    if (i >= n) return

extern "C" {

__global__ void copies(const int* x, int* out, long long n) {
    INDEX;
    out[i] = x[i];
}

__global__ void accumulates_from_five(const unsigned* x, unsigned* out, long long n) {
    INDEX;
    out[i] += x[i] - 5;
}

__global__ void needs_64_threads(const int* x, int* out, long long n) {
    const long long i = blockIdx.x * 64LL + threadIdx.x;
    if (threadIdx.x < 64 && i < n) out[i] = x[i];
    if (threadIdx.x >= 64) __trap();
}

__global__ void stops_at_30(const int* x, int* out, long long n) {
    INDEX;
    if (i < 30) out[i] = x[i];
}

__global__ void fails_past_2_to_the_32(const int* x, int* out, long long n) {
    INDEX;
    out[unsigned(i)] = x[i];
}

__device__ unsigned launches;

__global__ void drifts(const float* x, float* out, long long n) {
    if (blockIdx.x || threadIdx.x) return;
    const unsigned drift = launches++ % 2;
    for (int i = 0; i < n; ++i) out[i] = __uint_as_float(__float_as_uint(x[i] * x[i]) + drift);
}

__global__ void zeroes_what_is_not_finite(const float* x, float* out, long long n) {
    INDEX;
    out[i] = isfinite(x[i]) ? x[i] : 0;
}

__global__ void is_100_ulp_high(const float* x, float* out, long long n) {
    INDEX;
    out[i] = __uint_as_float(__float_as_uint(x[i]) + 100);
}

__global__ void botches_the_third(const int* x, int* out, long long n) {
    INDEX;
    out[i] = i == 2 ? ~x[i] : x[i];
}

}
