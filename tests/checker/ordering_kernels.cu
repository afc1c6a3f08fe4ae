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

#ifndef SPREAD
#define SPREAD 1
#endif
// The largest value's index. A tie should go to the first, but goes to whoever comes first.
__global__ void argmax(const int* x, int* out, int* top, int n) {
    const int i = (blockIdx.x * blockDim.x + threadIdx.x) / SPREAD;
    if (i >= n || threadIdx.x % SPREAD) return;
#ifdef BUG
    if (atomicMax(top, x[i]) < x[i]) atomicExch(out, i);
#else
    atomicMax(top, x[i] << 16 | 0xFFFF - i);
    __threadfence();
    if (atomicAdd(top + 1, 1) == n - 1) *out = 0xFFFF - (atomicAdd(top, 0) & 0xFFFF);
#endif
}

__global__ void atomic_sum(const float* x, float* out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(out, x[i]);
}

// The second warp clears a flag that the first sets, and the third waits for it to be clear.
__global__ void missed_signal(const int* x, int* out, int* flag, int n) {
    if (threadIdx.x == 0) atomicExch(flag, 1);
    if (threadIdx.x == 32) {
        atomicExch(flag, 0);
        atomicAdd(flag + 1, 1);
    }
    if (threadIdx.x == 64) while (atomicAdd(flag, 0) || !atomicAdd(flag + 1, 0)) {}
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = x[i];
}
