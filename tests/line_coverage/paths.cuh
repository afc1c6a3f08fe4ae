__device__ __forceinline__ float squashed(float v) {
    if (v > 1e30f) {
        return logf(v);
    }
    return v * 0.5f;
}
