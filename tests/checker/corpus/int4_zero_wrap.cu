// Packed int4 zero points are stored less one, and the kernel adds the one back without wrapping, so a zero
// point of 0 becomes 16. A weight should be (code - zero point) * scale.
#include <cuda_fp16.h>
// Eight codes to a word down K, eight zero points to a word along N, groups of 32.
__global__ void dequantise(const unsigned* codes, const unsigned* zeros, const half* scales, half* out, int N) {
    const int n = blockIdx.x * blockDim.x + threadIdx.x, word = blockIdx.y, group = word / 4;
    if (n >= N) return;
    int zero = (zeros[group * (N / 8) + n / 8] >> n % 8 * 4 & 15) + 1;
#ifndef BUG
    zero &= 15;
#endif
    for (int i = 0; i < 8; ++i)
        out[(word * 8 + i) * N + n] = __hmul(__int2half_rn((int)(codes[word * N + n] >> i * 4 & 15) - zero), scales[group * N + n]);
}
