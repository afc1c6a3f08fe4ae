// Embedding backward refills its shared batch of 1,024 token ids while other warps still read the last batch.
// With more than 1,024 tokens, each row of the result should still be the sum of its tokens' gradients.
// A block takes 32 features. Warp w adds up the ids that are w modulo 8.
__global__ void backward(const float* grad, const int* ids, float* table, int tokens, int size) {
    __shared__ int batch[1024];
    const int feature = blockIdx.x * 32 + threadIdx.x, t = threadIdx.y * 32 + threadIdx.x;
    for (int first = 0; first < tokens; first += 1024) {
        const int count = min(1024, tokens - first);
        for (int i = t; i < count; i += 256) batch[i] = ids[first + i];
        __syncthreads();
        for (int i = 0; i < count; ++i)
            if (batch[i] % 8 == threadIdx.y && feature < size) table[batch[i] * size + feature] += grad[(first + i) * size + feature];
#ifndef BUG
        __syncthreads();
#endif
    }
}
