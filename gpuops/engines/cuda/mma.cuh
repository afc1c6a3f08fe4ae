// Tensor cores and asynchronous copies, from sm_80 on. engines/tensor_cores.py has the host's half.
// A "chunk" is 16 bytes: what one lane copies, and one row of an 8 x 8 matrix of `ldmatrix`.
#pragma once

struct __half;
struct __nv_bfloat16;

namespace gpuops {

constexpr int CHUNK_BYTES = 16;

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The offset in bytes of a chunk, in a tile whose rows hold a power of two of them. The XOR spreads
// one chunk of 8 rows in turn over all 32 banks, and 8 chunks in turn stay spread. The tile must
// start on a multiple of 128 bytes. Rows that are 8 apart have the same pattern.
template <int RowChunks>
__device__ unsigned swizzled(unsigned row, unsigned chunk) {
    constexpr int PERIOD = RowChunks < 8 ? RowChunks : 8;
    return (row * RowChunks + (chunk ^ (row / (8 / PERIOD) % PERIOD))) * CHUNK_BYTES;
}

// Starts to copy the first `bytes` of a chunk, and to fill its rest with zeros. Both addresses must
// be multiples of 16.
__device__ inline void cp_async(unsigned target, const void* source, int bytes = CHUNK_BYTES) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(target), "l"(__cvta_generic_to_global(source)), "r"(bytes) : "memory");
}

__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest `Pending`. Others see them after a barrier.
template <int Pending>
__device__ void cp_async_wait() { asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory"); }

// Loads four 8 x 8 matrices of 16 bits. Lanes 8 i to 8 i + 7 give the rows of matrix i. Lane l gets
// the elements 2 (l % 4) and the next of row l / 4, or of that column if `Transposed`.
template <bool Transposed = false>
__device__ void ldmatrix(unsigned (&matrices)[4], unsigned row_address) {
    auto& m = matrices;
    if constexpr (Transposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(row_address) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(row_address) : "memory");
    }
}

// d += a b, for a warp's 16 x 8 results and two chunks of K: m16n8k16, or m16n8k8 of tf32 for float.
// In matrices as `ldmatrix` gives them, a is {rows 0-7, rows 8-15} of the first chunk and then of the
// second, and b0 and b1 are those chunks of b's 8 columns. Lane l has the columns 2 (l % 4) and the
// next: of row l / 4 in d[0] and d[1], and of row l / 4 + 8 in d[2] and d[3].
template <class T>
__device__ void mma(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1);

#define GPUOPS_MMA(T, SHAPE, TYPE)                                                                \
    template <>                                                                                   \
    __device__ inline void mma<T>(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) { \
        asm volatile("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE ".f32 "              \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                             \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));             \
    }
GPUOPS_MMA(__half, "m16n8k16", "f16")
GPUOPS_MMA(__nv_bfloat16, "m16n8k16", "bf16")
GPUOPS_MMA(float, "m16n8k8", "tf32")
#undef GPUOPS_MMA

// Rounds two neighbours to nearest, into one register of a fragment or of a result.
template <class T>
__device__ unsigned rounded_pair(float first, float second);

template <>
__device__ inline unsigned rounded_pair<__half>(float first, float second) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

template <>
__device__ inline unsigned rounded_pair<__nv_bfloat16>(float first, float second) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

}  // namespace gpuops
