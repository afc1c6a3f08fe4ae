// NVRTC makes PTX of each of these. Only ptxas knows what is wrong.
#if defined(CONSTANTS)
__constant__ float table[20000];
#endif

__global__ void negate(const float* x, float* out, long long n) {
    const long long i = blockIdx.x * 1LL * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = x[i];
#if defined(CONSTANTS)
    value = n < 0 ? table[i] : -value;
#elif defined(SCOPE)
    for (int turn = 0; turn < 3; turn++)
        asm volatile(".reg .f32 t; neg.f32 t, %1; mov.f32 %0, t;" : "=f"(value) : "f"(value));
#elif defined(BLACKWELL)
    asm volatile("tcgen05.fence::before_thread_sync;");
#else
    if (n < 0) {  // 100 values are live at once
        float kept[100];
#pragma unroll
        for (int j = 0; j < 100; j++) kept[j] = ((const volatile float*)x)[j];
#pragma unroll
        for (int j = 99; j >= 0; j--) ((volatile float*)out)[j] = kept[j];
    }
    value = -value;
#endif
    out[i] = value;
}
