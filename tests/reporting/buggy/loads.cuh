__device__ inline float next(const float* values, int at) {
    return values[at + 1];
}
