// Online softmax starts its running maximum at -5e4, so a query whose raw scores all lie far below that gets
// zeros. It should get the softmax-weighted mean of the values.
// One warp a query, head size 64.
__global__ void attend(const float* q, const float* k, const float* v, float* out, int keys) {
    const int i = blockIdx.x, t = threadIdx.x;
    const float q0 = q[i * 64 + t], q1 = q[i * 64 + 32 + t];
#ifdef BUG
    float top = -5e4f;
#else
    float top = -INFINITY;
#endif
    float total = 0, o0 = 0, o1 = 0;
    for (int j = 0; j < keys; ++j) {
        float s = q0 * k[j * 64 + t] + q1 * k[j * 64 + 32 + t];
        for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
        const float next = fmaxf(top, s), base = next == -INFINITY ? 0 : next;
        const float keep = expf((top - base) * 0.125f), p = expf((s - base) * 0.125f);
        total = total * keep + p;
        o0 = o0 * keep + p * v[j * 64 + t];
        o1 = o1 * keep + p * v[j * 64 + 32 + t];
        top = next;
    }
    out[i * 64 + t] = total == 0 ? 0 : o0 / total;
    out[i * 64 + 32 + t] = total == 0 ? 0 : o1 / total;
}
