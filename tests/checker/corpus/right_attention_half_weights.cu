// Right: causal attention that rounds its weights to float16, as tensor-core kernels must.
#include <cuda_fp16.h>
// One warp a query, head size 64.
__global__ void attend(const half* q, const half* k, const half* v, half* out, int queries, int keys) {
    const int i = blockIdx.x, t = threadIdx.x;
    const float q0 = q[i * 64 + t], q1 = q[i * 64 + 32 + t];
    const int end = i + 1 + keys - queries;
    float top = -INFINITY, total = 0, o0 = 0, o1 = 0;
    for (int j = 0; j < end; ++j) {
        float s = q0 * (float)k[j * 64 + t] + q1 * (float)k[j * 64 + 32 + t];
        for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
        s *= 0.125f;
        const float next = fmaxf(top, s), base = next == -INFINITY ? 0 : next;
        const float keep = expf(top - base), p = expf(s - base);
        total = total * keep + p;
        o0 = o0 * keep + (float)(half)p * (float)v[j * 64 + t];
        o1 = o1 * keep + (float)(half)p * (float)v[j * 64 + 32 + t];
        top = next;
    }
    out[i * 64 + t] = o0 / total;
    out[i * 64 + 32 + t] = o1 / total;
}
