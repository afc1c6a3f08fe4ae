// Each kernel is right if `bug` is 0. A comment in capitals names a line that a finding must show.
#include "units.cuh"

constexpr int TILE = 64, BYTES = 4 * TILE, STAGES = 2;

enum Ring {
    NO_WAIT = 1, ONE_TRY, NO_RELEASE_WAIT, EARLY_RELEASE, STALE_PARITY, FLIPPED_PARITY,
    PRODUCERS_PARITY, TOO_MANY_BYTES, TOO_FEW_BYTES, NO_EXPECT, HIGH_COUNT, LOW_COUNT, NO_SYNC,
    NO_INIT, ONE_RELEASE,
};

// One producer and two warps of consumers, which add the tiles up, each reversed.
__global__ void ring(const int* x, int* sums, int tiles, int bug) {
    __shared__ alignas(128) int stages[STAGES][TILE];
    __shared__ Mbarrier full[STAGES], empty[STAGES];
    if (threadIdx.x == 0 && bug != NO_INIT) {
        for (int stage = 0; stage < STAGES; stage++) {
            init(&full[stage], 1);  // INIT
            int readers = bug == ONE_RELEASE ? 1 : bug == LOW_COUNT ? 32 : TILE;
            init(&empty[stage], readers + (bug == HIGH_COUNT));
        }
        RUN("fence.mbarrier_init.release.cluster;");
    }
    if (bug != NO_SYNC) __syncthreads();
    x += blockIdx.x * tiles * TILE;

    int sum = 0, consumer = threadIdx.x - 32;
    for (int tile = 0; tile < tiles; tile++) {
        int stage = tile % STAGES, parity = tile / STAGES % 2;
        if (threadIdx.x == 0) {
            if (bug != NO_RELEASE_WAIT)
                wait(&empty[stage], parity ^ (bug != PRODUCERS_PARITY));  // WAIT_EMPTY
            int bytes = BYTES + 16 * (bug == TOO_MANY_BYTES) - 16 * (bug == TOO_FEW_BYTES);
            if (bug != NO_EXPECT) expect(&full[stage], bytes);  // EXPECT
            load(stages[stage], x + tile * TILE, BYTES, &full[stage]);  // LOAD
            if (bug == NO_EXPECT) arrive(&full[stage]);  // ARRIVE
        } else if (consumer >= 0) {
            parity = bug == STALE_PARITY ? 0 : parity ^ (bug == FLIPPED_PARITY);
            if (bug == ONE_TRY) has_passed(&full[stage], parity);
            else if (bug != NO_WAIT) wait(&full[stage], parity);  // WAIT_FULL
            if (bug == EARLY_RELEASE) arrive(&empty[stage]);
            sum += stages[stage][TILE - 1 - consumer];  // READ
            if (bug == ONE_RELEASE ? consumer == TILE - 1 : bug != EARLY_RELEASE)
                arrive(&empty[stage]);
        }
    }
    if (consumer >= 0) sums[blockIdx.x * TILE + consumer] = sum;
}

enum Drain {
    NO_FENCE = 1, EARLY_FENCE, NO_BARRIER, NO_READ_WAIT, LOOSE_READ_WAIT, NO_COMMIT, UNSHARED_WAIT,
    NO_WRITE_WAIT,
};

// Stores tiles of counting numbers from two buffers in turn, and reads the first back.
__global__ void drain(int* y, int* first, int tiles, int bug) {
    __shared__ alignas(128) int buffers[2][TILE];
    for (int tile = 0; tile < tiles; tile++) {
        if (threadIdx.x == 0 && bug != NO_READ_WAIT) {
            if (bug == LOOSE_READ_WAIT) wait_for_reads<2>();
            else wait_for_reads<1>();
        }
        if (bug != UNSHARED_WAIT) __syncthreads();
        if (bug == EARLY_FENCE) proxy_fence();
        buffers[tile % 2][threadIdx.x] = tile * TILE + threadIdx.x;  // WRITE
        if (bug != NO_FENCE && bug != EARLY_FENCE) proxy_fence();
        if (bug != NO_BARRIER) __syncthreads();
        if (threadIdx.x == 0) {
            store(y + tile * TILE, buffers[tile % 2], BYTES);  // STORE
            if (bug != NO_COMMIT) commit();
        }
    }
    if (threadIdx.x == 0) {
        if (bug == NO_WRITE_WAIT) wait_for_reads<0>();
        else wait_for_writes();
    }
    __syncthreads();
    first[threadIdx.x] = __ldcg(y + threadIdx.x);  // READ_BACK
}

__global__ void there_and_back(const char* x, char* y, int bytes, int offset, int invalidates) {
    __shared__ alignas(128) char tile[BYTES];
    __shared__ Mbarrier barrier;
    init(&barrier, 1);
    proxy_fence();
    RUN("cp.async.bulk.prefetch.L2.global [%0], 16;", "l"(x));
    load(tile, x + offset, bytes, &barrier);  // FETCH
    RUN("mbarrier.expect_tx.shared.b64 [%0], %1;", SHARED(&barrier), "r"(bytes + 5));
    RUN("mbarrier.complete_tx.shared.b64 [%0], 5;", SHARED(&barrier));
    arrive(&barrier);
    if (invalidates) RUN("mbarrier.inval.shared.b64 [%0];", SHARED(&barrier));  // INVAL
    RUN("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0, 1000;"
        "@!p bra again; }", SHARED(&barrier));
    store(y, tile, bytes);
    commit();
    wait_for_reads<0>();
}

template <int KEPT, int TAKEN> __global__ void __launch_bounds__(384, 1) registers(int* y) {
    if (threadIdx.x >= 256) RUN("setmaxnreg.dec.sync.aligned.u32 %0;", "n"(KEPT));
    else RUN("setmaxnreg.inc.sync.aligned.u32 %0;", "n"(TAKEN));  // TAKE
    __syncthreads();
    y[threadIdx.x] = threadIdx.x;
}
template __global__ void registers<40, 232>(int*);
template __global__ void registers<24, 248>(int*);

__global__ void __launch_bounds__(128, 1) backwards(int* y) {
    RUN("setmaxnreg.dec.sync.aligned.u32 40;");
    RUN("setmaxnreg.dec.sync.aligned.u32 48;");  // RAISE
}
