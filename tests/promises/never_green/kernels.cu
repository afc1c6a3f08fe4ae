// Each negates its input. The CPU device's schedule gives all but `wrong_past_300` the right values.
#define KERNEL(name) __global__ void name(const float* x, float* out, long long n)
#define INDEX (blockIdx.x * 1LL * blockDim.x + threadIdx.x)

KERNEL(right) {
    if (INDEX < n) out[INDEX] = -x[INDEX];
}

KERNEL(racy) {
    __shared__ float factor;
    if (threadIdx.x == 0) factor = n > 0 ? -1.f : n;
    if (INDEX < n) out[INDEX] = factor * x[INDEX];
}

// Unwritten shared memory holds ones here, and anything on a GPU.
KERNEL(unwritten) {
    __shared__ int flags[256];
    if (n < 0) flags[-n] = 0;
    if (INDEX < n) out[INDEX] = flags[threadIdx.x] ? -x[INDEX] : 0;
}

KERNEL(past_the_end) {
    if (INDEX < n) out[INDEX] = -x[INDEX];
    if (INDEX == n) out[n] = 0;
}

KERNEL(wrong_past_300) {
    if (INDEX < n && INDEX < 300) out[INDEX] = -x[INDEX];
}

KERNEL(int_index) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = -x[i];
}

KERNEL(logarithm) {
    if (INDEX < n) out[INDEX] = logf(x[INDEX]);
}

KERNEL(chatty) {
    if (INDEX < n) {
        const int printed = printf("x[%lld]=%f\n", INDEX, x[INDEX]);
        out[INDEX] = printed == 2 ? -x[INDEX] : 0;
    }
}

KERNEL(endless) {
    for (int i = threadIdx.x; i < n; i += blockIdx.x * blockDim.x) {
        printf("%s: i=%d\n", "endless", i);
        out[i] = -x[i];
    }
}
