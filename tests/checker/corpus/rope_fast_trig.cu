// RoPE calls __sinf and __cosf on unreduced angles, for which NVIDIA bounds no error.
// It should rotate each pair by the float32 angle, to float32's accuracy.
__global__ void rope(const float* x, const int* positions, float* out, int size) {
    const int token = blockIdx.x, pairs = size / 2;
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
        const float angle = (float)positions[token] * (float)pow(10000.0, -(double)i / pairs);
#ifdef BUG
        const float c = __cosf(angle), s = __sinf(angle);
#else
        const float c = cosf(angle), s = sinf(angle);
#endif
        const float a = x[token * size + i], b = x[token * size + pairs + i];
        out[token * size + i] = a * c - b * s;
        out[token * size + pairs + i] = a * s + b * c;
    }
}
