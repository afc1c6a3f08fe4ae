// Nearest upsampling caps its grid at 65,535 blocks and has no loop, so outputs past the 8,388,480th are never
// written. Every pixel should be repeated 2 by 2.
__global__ void upsample(const float* x, float* out, long long height, long long width) {
    const long long n = 4 * height * width;
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
#ifdef BUG
    if (i < n)
#else
    for (; i < n; i += (long long)gridDim.x * blockDim.x)
#endif
        out[i] = x[i / (2 * width) / 2 * width + i % (2 * width) / 2];
}
