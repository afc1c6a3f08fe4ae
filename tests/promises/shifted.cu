// A copy, if the header's STEP equals the macro BACK.
#include <step.cuh>

__global__ void shifted(const unsigned* x, unsigned* out, long long n) {
    const long long i = blockIdx.x * 256LL + threadIdx.x;
    if (i < n) out[i] = x[i] + STEP - BACK;
}
