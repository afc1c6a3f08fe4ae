// CUB takes seconds to compile, so all its kernels share this file. The standard headers come
// before and after it, since libcu++ defines some of the same names.
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cuda_fp16.h>
#include <cub/cub.cuh>
#include <algorithm>
#include <bit>
#include <climits>
#include <functional>
#include <limits>
#include <tuple>
#include <type_traits>

static_assert(std::popcount(7u) == std::plus<int>()(1, std::get<1>(std::make_tuple(1, 2))));

constexpr int THREADS = 64, ITEMS = 4;

struct Larger {
    __device__ float operator()(float a, float b) const { return std::max(a, b); }
};

__global__ void block_reduce(const float* x, float* out, int n) {
    using Reduce = cub::BlockReduce<float, THREADS>;
    using Raking = cub::BlockReduce<float, THREADS, cub::BLOCK_REDUCE_RAKING>;
    __shared__ union { Reduce::TempStorage plain; Raking::TempStorage raking; } storage;
    const int t = threadIdx.x;
    float total = Reduce(storage.plain).Sum(t < n ? x[t] : 0.0f);
    __syncthreads();
    float top = Reduce(storage.plain).Reduce(t < n ? x[t] : -INFINITY, Larger(), n);
    __syncthreads();
    float raked = Raking(storage.raking).Sum(x[t], n);
    if (t == 0) out[0] = total, out[1] = top, out[2] = raked;
}

__global__ void block_argmax(const float* x, int* out) {
    using Pair = cub::KeyValuePair<int, float>;
    using Reduce = cub::BlockReduce<Pair, THREADS>;
    __shared__ Reduce::TempStorage storage;
    Pair best = Reduce(storage).Reduce(Pair(threadIdx.x, x[threadIdx.x]), cub::ArgMax());
    if (threadIdx.x == 0) *out = best.key;
}

__global__ void block_scan(const int* x, int* out, int n) {
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Store = cub::BlockStore<int, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
    using Scan = cub::BlockScan<int, THREADS>;
    __shared__ union { Load::TempStorage load; Store::TempStorage store; Scan::TempStorage scan; } s;
    int items[ITEMS];
    Load(s.load).Load(x, items, n, 0);
    __syncthreads();
    Scan(s.scan).ExclusiveSum(items, items);
    __syncthreads();
    Store(s.store).Store(out, items, n);
}

__global__ void block_scan_by_warps(const double* x, double* out) {
    using Scan = cub::BlockScan<double, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage storage;
    Scan(storage).InclusiveSum(x[threadIdx.x], out[threadIdx.x]);
}

__global__ void block_sort(const float* x, float* sorted, int* order) {
    using Sort = cub::BlockRadixSort<float, THREADS, ITEMS, int>;
    __shared__ Sort::TempStorage storage;
    float keys[ITEMS];
    int positions[ITEMS];
    cub::BlockLoad<float, THREADS, ITEMS, cub::BLOCK_LOAD_VECTORIZE>().Load(x, keys);
    for (int i = 0; i < ITEMS; ++i) positions[i] = threadIdx.x * ITEMS + i;
    Sort(storage).SortBlockedToStriped(keys, positions);
    cub::StoreDirectStriped<THREADS>(threadIdx.x, sorted, keys);
    cub::StoreDirectStriped<THREADS>(threadIdx.x, order, positions);
}

__global__ void warp_reduce(const int* x, int* whole, float* eighths) {
    using Whole = cub::WarpReduce<int>;
    using Eight = cub::WarpReduce<float, 8>;
    __shared__ Whole::TempStorage a[THREADS / 32];
    __shared__ Eight::TempStorage b[THREADS / 8];
    const int t = threadIdx.x;
    int total = Whole(a[t / 32]).Sum(x[t]);
    float part = Eight(b[t / 8]).Sum(float(x[t]));
    if (t % 32 == 0) whole[t / 32] = total;
    if (t % 8 == 0) eighths[t / 8] = part;
}

__global__ void warp_scan(const int64_t* x, int64_t* out) {
    using Scan = cub::WarpScan<int64_t>;
    __shared__ Scan::TempStorage storage[THREADS / 32];
    Scan(storage[threadIdx.x / 32]).InclusiveSum(x[threadIdx.x], out[threadIdx.x]);
}
