// The kernel behind the stored inputs and counts. With -DT=... and one of the faults below.
#include <cuda_bf16.h>

#ifdef NARROW_INDEX
using Index = int;
#else
using Index = long long;
#endif

__global__ void negate(const T* x, T* out, long long n) {
    Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= n) return;
    out[i] = -x[i];
#ifdef KEEPS_FIFTH
    if (i == 4) out[i] = x[i];
#endif
}
