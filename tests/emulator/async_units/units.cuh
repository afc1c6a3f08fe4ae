// One function for each instruction, as kernels for Hopper have them.
#pragma once
#include <cuda.h>

using Mbarrier = unsigned long long;
#define INLINE __device__ __forceinline__
#define RUN(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define SHARED(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))

INLINE void init(Mbarrier* barrier, int count) {
    RUN("mbarrier.init.shared.b64 [%0], %1;", SHARED(barrier), "r"(count));
}
INLINE void arrive(Mbarrier* barrier) {
    RUN("mbarrier.arrive.shared.b64 _, [%0];", SHARED(barrier));
}
INLINE bool has_passed(Mbarrier* barrier, int parity) {
    int passed;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2;"
                 "selp.b32 %0, 1, 0, p; }"
                 : "=r"(passed) : SHARED(barrier), "r"(parity) : "memory");
    return passed;
}
INLINE void wait(Mbarrier* barrier, int parity) {
    while (!has_passed(barrier, parity)) {}
}

#if __CUDA_ARCH__ >= 900
#define TRACKED "shared::cluster.global.mbarrier::complete_tx::bytes"

INLINE void expect(Mbarrier* barrier, int bytes) {
    RUN("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", SHARED(barrier), "r"(bytes));
}
INLINE void load(void* to, const void* from, int bytes, Mbarrier* barrier) {
    RUN("cp.async.bulk." TRACKED " [%0], [%1], %2, [%3];",
        SHARED(to), "l"(from), "r"(bytes), SHARED(barrier));
}
INLINE void store(void* to, const void* from, int bytes) {
    RUN("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;",
        "l"(to), SHARED(from), "r"(bytes));
}
INLINE void commit() { RUN("cp.async.bulk.commit_group;"); }
template <int PENDING> INLINE void wait_for_reads() {
    RUN("cp.async.bulk.wait_group.read %0;", "n"(PENDING));
}
INLINE void wait_for_writes() { RUN("cp.async.bulk.wait_group 0;"); }
INLINE void proxy_fence() { RUN("fence.proxy.async;"); }
#endif
