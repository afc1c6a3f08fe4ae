// D[64][8] += A[64][32] B[8][32], in signed bytes. A tile is core matrices of 8 rows by 16 bytes.
#define WGMMA "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0, %1, %2, %3}, "
#define SUMS(d) "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])

// Macros, so that a finding has only the line of its use.
#define MULTIPLY(d, a, b) asm volatile(WGMMA "%4, %5, 1;" : SUMS(d) : "l"(a), "l"(b) : "memory")
#define MULTIPLY_REGISTER(d, a, b) \
    asm volatile(WGMMA "{%4, %4, %4, %4}, %5, 1;" : SUMS(d) : "r"(a), "l"(b) : "memory")
#define FENCE asm volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define COMMIT asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory")
#define WAIT(left) asm volatile("wgmma.wait_group.sync.aligned " #left ";" ::: "memory")
#define PIN(d) asm volatile("" : SUMS(d) :: "memory")
#define PROXY_FENCE asm volatile("fence.proxy.async;" ::: "memory")
#define BULK_COPY(to, from, bar)                                                                 \
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 16; cp.async.bulk.shared::cluster" \
                 ".global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"                    \
                 :: "r"(shared(to)), "l"(from), "r"(bar) : "memory")
#define AWAIT(bar)                                                                               \
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; "       \
                 "@!p bra again; }" :: "r"(bar) : "memory")

__device__ __forceinline__ unsigned shared(const void* at) { return __cvta_generic_to_shared(at); }

__device__ __forceinline__ unsigned long long describe(const void* tile) {
    return (shared(tile) & 0x3FFFF) >> 4 | 128ull >> 4 << 16 | 256ull >> 4 << 32;
}
