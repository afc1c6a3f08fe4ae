// A GPU has 64 KB for constants. Only the assembler knows that.
__constant__ float table[20000];

extern "C" __global__ void copy(float* x, float* out, long long n) {
    const long long i = blockIdx.x * 256LL + threadIdx.x;
    if (i < n) out[i] = table[i % 20000] ? 0 : x[i];
}
