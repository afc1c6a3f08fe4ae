#include <mma.h>
using namespace nvcuda::wmma;

using TileA = fragment<matrix_a, 16, 16, 16, half, row_major>;
using Sums = fragment<accumulator, 16, 16, 16, float>;

// Each is inlined, so that a finding has the line of its call.
__device__ __forceinline__ int load_tiles(const void* row) {
    int r[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "l"(row) : "memory");
    return r[0] + r[1] + r[2] + r[3];
}

__device__ __forceinline__ int load_tile(const void* row) {
    int r;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(r) : "l"(row) : "memory");
    return r;
}

__device__ __forceinline__ void store_tile(void* row, int r) {
    asm volatile("stmatrix.sync.aligned.m8n8.x1.b16 [%0], {%1};" :: "l"(row), "r"(r) : "memory");
}

__device__ __forceinline__ int multiply(int a, int b) {
    int d[2] = {};
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(d[0]), "+r"(d[1]) : "r"(a), "r"(b));
    return d[0] + d[1];
}
