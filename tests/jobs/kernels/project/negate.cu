// Each macro brings one bug.
__device__ int last_thread, last_block;

__global__ void negate(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef RACE
    last_thread = threadIdx.x;
#endif
#ifdef SECOND_RACE
    last_block = i;
#endif
#ifdef TAIL
    if (i >= (n + 3) / 4 * 4) return;
#else
    if (i >= n) return;
#endif
    if (n > 1000)
        printf("this is slow\n");
    float value = -x[i];
#ifdef WRONG
    if (i == 7) value += 1;
#endif
    y[i] = value;
}
