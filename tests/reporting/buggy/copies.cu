// Each should copy x to y, with a block of 32 threads for each tile of a row.
#include "loads.cuh"

#define COPY(name) extern "C" __global__ void name(float* x, float* y, int R, int C)
#define COLUMN int(blockIdx.x * 32 + threadIdx.x)
#define AT (blockIdx.y * C + COLUMN)

COPY(ragged) {
    if (COLUMN < C / 32 * 32) {
        y[AT] = x[AT];
    } else if (COLUMN < C) {
        atomicExch(y + AT, x[AT] + 1);  // <script>alert(1)</script> [a](https://example.com) ]]>
    }
}

COPY(racy) {
    __shared__ float tile[32];
    tile[threadIdx.x ^ 1] = x[blockIdx.y * C + min(COLUMN ^ 1, C - 1)];
    if (COLUMN < C) y[AT] = tile[threadIdx.x];
}

COPY(no_tail) {
    if (COLUMN < C / 32 * 32) y[AT] = x[AT];
}

COPY(scribbles) {
    if (COLUMN >= C) return;
    y[AT] = x[AT];
    x[AT] = 7;
}

COPY(overreads) {
    if (COLUMN < C) y[AT] = next(x, AT);
}
