// A single-pass scan takes its tile number from blockIdx and spins on the tile before, so it hangs if later
// blocks fill the GPU first. It should finish with the running sums in any block order.

// state[0] deals tickets. state[1 + tile] holds a ready bit above the sum up to that tile's end.
__global__ void scan(const unsigned* x, unsigned* out, unsigned long long* state, long long n) {
    __shared__ unsigned tile, sums[8], before;
    const int t = threadIdx.x;
#ifdef BUG
    if (t == 0) tile = blockIdx.x;
#else
    if (t == 0) tile = atomicAdd(state, 1ull);
#endif
    __syncthreads();
    const long long i = tile * 256ll + t;
    unsigned sum = i < n ? x[i] : 0;
    for (int d = 1; d < 32; d *= 2) {
        const unsigned other = __shfl_up_sync(~0u, sum, d);
        if (t % 32 >= d) sum += other;
    }
    if (t % 32 == 31) sums[t / 32] = sum;
    __syncthreads();
    for (int w = 0; w < t / 32; ++w) sum += sums[w];
    if (t == 255) {
        unsigned long long seen = 0;
        if (tile > 0) while (!((seen = atomicAdd(state + tile, 0ull)) >> 32)) {}
        before = (unsigned)seen;
        atomicExch(state + tile + 1, 1ull << 32 | (unsigned)seen + sum);
    }
    __syncthreads();
    if (i < n) out[i] = before + sum;
}
