// Right: RoPE, which rotates each pair by a float32 angle.
__global__ void rope(const float* x, const int* positions, float* out, int size) {
    const int token = blockIdx.x, pairs = size / 2;
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
        const float angle = (float)positions[token] * (float)pow(10000.0, -(double)i / pairs);
        const float c = cosf(angle), s = sinf(angle);
        const float a = x[token * size + i], b = x[token * size + pairs + i];
        out[token * size + i] = a * c - b * s;
        out[token * size + pairs + i] = a * s + b * c;
    }
}
