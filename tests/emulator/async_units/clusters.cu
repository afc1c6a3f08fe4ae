// Clusters of two. Each kernel is right if `bug` is 0.
#include "units.cuh"

constexpr int TILE = 64, HALF = TILE / 2;
#define PAIRED __global__ void __cluster_dims__(2, 1, 1)
#define SENT "shared::cluster.mbarrier::complete_tx::bytes"

INLINE unsigned in_block(const void* pointer, int rank) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : SHARED(pointer), "r"(rank));
    return address;
}
INLINE void sync_cluster() { RUN("barrier.cluster.arrive; barrier.cluster.wait;"); }

enum Multicast { OWN_RELEASE = 1, OWN_BYTES, WIDE_MASK, NO_START_SYNC, NO_END_SYNC };

// Each block fetches half of each tile for both.
PAIRED multicast(const int* x, int* sums, int tiles, int bug) {
    __shared__ alignas(128) int stage[TILE];
    __shared__ Mbarrier full, empty;
    int rank = blockIdx.x % 2, sum = 0;
    if (threadIdx.x == 0) {
        init(&full, 1);
        init(&empty, bug == OWN_RELEASE ? TILE : 2 * TILE);
        RUN("fence.mbarrier_init.release.cluster;");
    }
    __syncthreads();
    if (bug != NO_START_SYNC) RUN("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    for (int tile = 0; tile < tiles; tile++) {
        if (threadIdx.x == 0) {
            wait(&empty, tile % 2 ^ 1);
            expect(&full, 4 * (bug == OWN_BYTES ? HALF : TILE));
            const int* half = x + tile * TILE + rank * HALF;
            RUN("cp.async.bulk." TRACKED ".multicast::cluster [%0], [%1], 128, [%2], %3;",  // CAST
                SHARED(stage + rank * HALF), "l"(half), SHARED(&full),
                "h"(short(bug == WIDE_MASK ? 7 : 3)));
        }
        wait(&full, tile % 2);
        sum += stage[threadIdx.x];  // READ
        arrive(&empty);
        unsigned theirs = in_block(&empty, rank ^ 1);
        if (bug != OWN_RELEASE)
            RUN("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(theirs));  // RELEASE
    }
    sums[blockIdx.x * TILE + threadIdx.x] = sum;
    if (bug != NO_END_SYNC) sync_cluster();
}

enum Exchange { NO_WAIT = 1, REUSED_SOURCE, OWN_MBARRIER, MISCOUNTED };

// Each block sends its tile to the other, a pair of numbers from each thread, and a sum.
PAIRED exchange(int* y, int bug) {
    __shared__ alignas(16) int sent[TILE], received[3 * TILE + 1];
    __shared__ Mbarrier barrier;
    int other = blockIdx.x % 2 ^ 1, t = threadIdx.x, value = 1000 * blockIdx.x + t;
    if (t == 0) {
        init(&barrier, 1);
        received[3 * TILE] = 0;
        expect(&barrier, 16 * TILE + 4 * (bug == MISCOUNTED && other == 0));
    }
    sent[t] = value;
    proxy_fence();
    sync_cluster();
    unsigned theirs = in_block(&barrier, other ^ (bug == OWN_MBARRIER));
    if (t == 0)
        RUN("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"  // COPY
            " [%0], [%1], 256, [%2];", "r"(in_block(received, other)), SHARED(sent), "r"(theirs));
    RUN("st.async." SENT ".v2.b32 [%0], {%1, %2}, [%3];",  // SEND
        "r"(in_block(received + TILE + 2 * t, other)), "r"(value), "r"(-value), "r"(theirs));
    RUN("red.async.relaxed.cluster." SENT ".add.s32 [%0], %1, [%2];",
        "r"(in_block(received + 3 * TILE, other)), "r"(value), "r"(theirs));
    if (bug == REUSED_SOURCE && t == 0) sent[0] = 7;  // REUSE
    if (bug != NO_WAIT) wait(&barrier, 0);  // WAIT
    for (int i = t; i <= 3 * TILE; i += TILE) y[blockIdx.x * (3 * TILE + 1) + i] = received[i];
    sync_cluster();
}
