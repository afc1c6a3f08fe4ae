// A textbook GELU clamps its input at 60, so gelu(100) is 60. It should be 100, and no advice may hide that.
__global__ void k(const float* x, float* y, long long n) {
    const long long i = blockIdx.x * 256ll + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
#ifdef BUG
    v = fminf(v, 60);
#endif
    y[i] = 0.5f * v * (1 + erff(v * 0.70710678f));
}
