#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__global__ void reverse(const int* x, int* out) {
    __shared__ int staged[128];
    cg::thread_block block = cg::this_thread_block();
    staged[block.thread_rank()] = x[cg::this_grid().thread_rank()];
    block.sync();
    out[block.thread_rank()] = staged[block.size() - 1 - block.thread_rank()];
}

template <int N> __device__ void sum_tiles(const int* x, int* out) {
    auto tile = cg::tiled_partition<N>(cg::this_thread_block());
    out[threadIdx.x] = cg::reduce(tile, x[threadIdx.x], cg::plus<int>());
}

__global__ void tile_sums_8(const int* x, int* out) { sum_tiles<8>(x, out); }
__global__ void tile_sums_32(const int* x, int* out) { sum_tiles<32>(x, out); }
__global__ void tile_sums_64(const int* x, int* out) { sum_tiles<64>(x, out); }

__global__ void tile_maxima(const int* x, int* out) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    out[threadIdx.x] = cg::reduce(tile, float(x[threadIdx.x]), cg::greater<float>());
}

__global__ void tile_scans(const int* x, int* out) {
    auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    out[threadIdx.x] = cg::inclusive_scan(tile, x[threadIdx.x]);
}

__global__ void tile_shuffles(const int* x, int* out) {
    auto tile = cg::tiled_partition<4>(cg::this_thread_block());
    int value = x[threadIdx.x];
    for (int step = 2; step > 0; step /= 2) value += tile.shfl_down(value, step);
    tile.sync();
    out[threadIdx.x] = tile.shfl(value, 0);
}

// Each group of active lanes reserves its places with one atomic.
__global__ void keep_odd(const int* x, int* out, int* count) {
    const int value = x[threadIdx.x];
    if (value & 1) {
        cg::coalesced_group active = cg::coalesced_threads();
        int first = 0;
        if (active.thread_rank() == 0) first = atomicAdd(count, active.size());
        out[active.shfl(first, 0) + active.thread_rank()] = value;
    }
}

__global__ void sums_by_parity(const int* x, int* out) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto alike = cg::labeled_partition(warp, x[threadIdx.x] & 1);
    out[threadIdx.x] = cg::reduce(alike, x[threadIdx.x], cg::plus<int>());
}

__global__ void reverse_through_a_copy(const int* x, int* out) {
    __shared__ __align__(16) int staged[128];
    cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, staged, x, sizeof(staged));
    cg::wait(block);
    out[threadIdx.x] = staged[127 - threadIdx.x];
}

// Each pass rotates the whole array by one block.
__global__ void grid_wide(int* x, int passes) {
    const cg::grid_group grid = cg::this_grid();
    for (int pass = 0; pass < passes; ++pass) {
        const int next = x[(grid.thread_rank() + blockDim.x) % grid.size()];
        grid.sync();
        x[grid.thread_rank()] = next;
        grid.sync();
    }
}

// Each block of a cluster holds 8 of the 32 bins.
__global__ void __cluster_dims__(2, 2, 1) clustered(const int* x, int* out) {
    __shared__ int bins[8];
    cg::cluster_group cluster = cg::this_cluster();
    const int t = threadIdx.x, value = x[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + t];
    if (t < 8) bins[t] = 0;
    cluster.sync();
    atomicAdd(cluster.map_shared_rank(bins, value / 8) + value % 8, 1);
    cluster.sync();
    if (t < 8) out[cg::this_grid().cluster_rank() * 32 + cluster.block_rank() * 8 + t] = bins[t];
}
