// Paged attention gives the unused slots of the last page weight 0 but still multiplies by them, so a stale NaN
// there spoils the result. Slots past the length should have no effect.
// One warp a sequence, head size 64, pages of 16 slots.
__global__ void attend(const float* q, const float* k, const float* v, const int* table, const int* lengths,
                       float* out, int width) {
    const int i = blockIdx.x, t = threadIdx.x, length = lengths[i];
    const float q0 = q[i * 64 + t], q1 = q[i * 64 + 32 + t];
    float top = -INFINITY, total = 0, o0 = 0, o1 = 0;
    for (int j = 0; j < (length + 15) / 16 * 16; ++j) {
        const int at = (table[i * width + j / 16] * 16 + j % 16) * 64 + t;
        float s = q0 * k[at] + q1 * k[at + 32];
        for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
        s = j < length ? s * 0.125f : -INFINITY;
        float v0 = v[at], v1 = v[at + 32];
#ifndef BUG
        if (j >= length) v0 = v1 = 0;
#endif
        const float next = fmaxf(top, s), base = next == -INFINITY ? 0 : next;
        const float keep = expf(top - base), p = expf(s - base);
        total = total * keep + p;
        o0 = o0 * keep + p * v0;
        o1 = o1 * keep + p * v1;
        top = next;
    }
    out[i * 64 + t] = o0 / total;
    out[i * 64 + 32 + t] = o1 / total;
}
