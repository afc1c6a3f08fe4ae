// A KV-cache write does not skip padding tokens, whose slot is -1, and writes before the cache. Those tokens
// should change nothing.
#include <cuda_fp16.h>
__global__ void store(half* cache, const half* keys, const long long* slots, int size) {
    const long long slot = slots[blockIdx.x];
#ifndef BUG
    if (slot < 0) return;
#endif
    const long long page = slot / 16, within = slot % 16;
    for (int d = threadIdx.x; d < size; d += blockDim.x) cache[(page * 16 + within) * size + d] = keys[blockIdx.x * size + d];
}
