// Blocks are dealt to query heads modulo the group size, not the number of KV heads, which works only when the
// two are equal. Each query head h should be scored once, against KV head h // group.
__global__ void scores(const float* q, const float* k, float* out, int heads, int kv_heads, int keys, int size) {
    const int group = heads / kv_heads, b = blockIdx.x;
#ifdef BUG
    const int h = b % group * group + b / group;
#else
    const int h = b % kv_heads * group + b / kv_heads;
#endif
    for (int j = threadIdx.x; j < keys; j += blockDim.x) {
        float s = 0;
        for (int d = 0; d < size; ++d) s += q[h * size + d] * k[(h / group * keys + j) * size + d];
        out[h * keys + j] = s;
    }
}
