// Right: a bias added four columns at a time, with int offsets.
__global__ void k(const float4* x, const float4* bias, float4* y, int quads) {
    for (int c = threadIdx.x; c < quads; c += 64) {
        const float4 a = x[blockIdx.x * quads + c], b = bias[c];
        y[blockIdx.x * quads + c] = make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
    }
}
