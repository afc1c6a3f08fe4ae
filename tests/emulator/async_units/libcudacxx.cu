#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>

using Barrier = cuda::barrier<cuda::thread_scope_block>;
#pragma nv_diag_suppress static_var_with_dynamic_init

// On sm_90 the aligned copy is a bulk one, and on sm_80 it is cp.async.
__global__ void with_barrier(const int* x, int* y, int waits) {
    __shared__ alignas(16) int tile[64];
    __shared__ Barrier barrier;
    auto block = cooperative_groups::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, blockDim.x);
    block.sync();
    cuda::memcpy_async(block, tile, x, cuda::aligned_size_t<16>(sizeof tile), barrier);
    auto token = barrier.arrive();
    if (waits) barrier.wait(cuda::std::move(token));
    y[threadIdx.x] = tile[63 - threadIdx.x];
}

// One warp produces and the other consumes.
__global__ void with_pipeline(const int* x, int* y, int tiles) {
    __shared__ int stages[2][32];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto pipeline = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state, 32);
    int lane = threadIdx.x % 32;
    for (int tile = 0; tile < tiles; tile++) {
        if (threadIdx.x < 32) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&stages[tile % 2][lane], x + 32 * tile + lane, 4, pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            y[32 * tile + lane] = stages[tile % 2][31 - lane];
            pipeline.consumer_release();
        }
    }
}

__global__ void gives_up(int* y) {
    __shared__ Barrier barrier;
    init(&barrier, 2);
    *y = barrier.try_wait_for(barrier.arrive(), cuda::std::chrono::milliseconds(50));
}
