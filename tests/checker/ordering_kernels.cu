// Sums, in which the last block to finish adds up the others' parts.
__global__ void last_block_sum(const int* x, int* out, int* parts, unsigned* done, int n) {
    int sum = 0;
    for (int i = blockIdx.x; i < n; i += gridDim.x) sum += x[i];
    parts[blockIdx.x] = sum;
    __threadfence();
    if (atomicAdd(done, 1) != gridDim.x - 1) return;
#ifdef ACQUIRES
    __threadfence();
#endif
    sum = 0;
    for (int block = 0; block < gridDim.x; ++block) sum += parts[block];
#ifdef WRONG_WHEN_LONG
    sum += n > 100;
#endif
    *out = sum;
}
