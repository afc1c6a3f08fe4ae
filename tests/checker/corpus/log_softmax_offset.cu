// log_softmax adds the log of the sum to the maximum before subtracting, so rows near -1e7 come out as whole
// numbers. Three equal scores should give -1.0986 at any offset, not -1.
// One warp a row.
__global__ void log_softmax(const float* x, float* out, long long cols) {
    const long long base = blockIdx.x * cols;
    float top = -INFINITY, total = 0;
    for (long long c = threadIdx.x; c < cols; c += 32) top = fmaxf(top, x[base + c]);
    for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, d));
    for (long long c = threadIdx.x; c < cols; c += 32) total += expf(x[base + c] - top);
    for (int d = 16; d; d /= 2) total += __shfl_xor_sync(~0u, total, d);
    for (long long c = threadIdx.x; c < cols; c += 32) {
#ifdef BUG
        out[base + c] = x[base + c] - (top + logf(total));
#else
        out[base + c] = (x[base + c] - top) - logf(total);
#endif
    }
}
