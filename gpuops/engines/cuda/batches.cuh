// Keeps several loads in flight for each thread, which is what it takes to hide memory latency.
#pragma once

namespace gpuops {

constexpr int BATCH = 4;

// Calls use(load(i), i) for i = first, first + step, ... below end. A batch is loaded before any
// of it is used. `use` is compiled once: the batch shifts through registers to reach it.
template <class Index, class Load, class Use>
__device__ void in_batches(Index first, Index step, Index end, Load load, Use use) {
    using Count = decltype(Index() + 0u);  // 32 bits count past the end only if unsigned
    Count next = first;
#pragma unroll 1
    while (next < Count(end)) {
        decltype(load(first)) batch[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            const Count i = next + k * Count(step);
            if (i < Count(end)) batch[k] = load(Index(i));
        }
#pragma unroll 1
        for (int used = 0; used < BATCH && next < Count(end); ++used, next += step) {
            use(batch[0], Index(next));
#pragma unroll
            for (int k = 1; k < BATCH; ++k) batch[k - 1] = batch[k];
        }
    }
}

}  // namespace gpuops
