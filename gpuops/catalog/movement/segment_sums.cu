// Adds to each element of x the updates that are aimed at it, which a sort has made one segment of
// a list. There are no atomics, and the order is fixed. segment_sums.py fills in the fields.
$includes
#include "pack.cuh"
#include "walk.cuh"

using T = $T;
using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads;
constexpr int CHUNK = $chunk;  // of the list

// A walk's operands. Along the axis, those from UPDATES on have no stride.
enum { OUT, X, STARTS, UPDATES, LIST, TOTALS, OPERANDS };
using Walk = gpuops::Walk<Index, OPERANDS>;
// From an entry's number to its offset in the updates.
using Entries = gpuops::Walk<Index, 2>;

// Strides along the axis.
struct Along {
    Index starts, list, totals;
};

__device__ Index offset_of(const Entries& entries, long long entry) { return entries.locate(entry).offsets[1]; }

// Sums each chunk that lies within one segment, so that a much repeated index is shared among
// threads. The walk is over the totals, and holds the chunk's number in place of STARTS.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_chunks(Real* __restrict__ totals, const T* __restrict__ updates, const Index* __restrict__ sorted,
               const long long* __restrict__ order, Along along, const __grid_constant__ Entries entries,
               const __grid_constant__ Walk walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    const auto place = walk.locate(item);
    const Index first = place.offsets[LIST] + place.offsets[STARTS] * CHUNK * along.list;
    if (sorted[first] != sorted[first + (CHUNK - 1) * along.list]) return;
    Real total = -Real(0);  // +0 would not leave a sum of -0 as it is
#pragma unroll 1
    for (int i = 0; i < CHUNK; ++i) {
        total += Real(updates[place.offsets[UPDATES] + offset_of(entries, order[first + i * along.list])]);
    }
    totals[place.offsets[OUT]] = total;
}

// x is null for zeros, and may be `out`. `totals` is null if no chunks were summed.
template <int Lanes>
__device__ void sum_segment(T* out, const T* x, const T* __restrict__ updates, const Index* __restrict__ starts,
                            const long long* __restrict__ order, const Real* __restrict__ totals, Along along,
                            const Entries& entries, const Walk& walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    const auto place = walk.locate(item);
    const Index start = starts[place.offsets[STARTS]], stop = starts[place.offsets[STARTS] + along.starts];
    if (start == stop && x == out) return;

    gpuops::Pack<T, Lanes> pack;
    pack.whole = {};
    if (x) pack.load(x + place.offsets[X]);
    if (start < stop) {
        Real sums[Lanes];
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) sums[lane] = Real(pack.lanes[lane]);
#pragma unroll 1
        for (Index i = start; i < stop;) {
            if (totals && i % CHUNK == 0 && stop - i >= CHUNK) {
                const Real* const chunk = totals + (place.offsets[TOTALS] + i / CHUNK * along.totals);
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) sums[lane] += chunk[lane];
                i += CHUNK;
            } else {
                const long long entry = order[place.offsets[LIST] + i++ * along.list];
                pack.load(updates + (place.offsets[UPDATES] + offset_of(entries, entry)));
#pragma unroll
                for (int lane = 0; lane < Lanes; ++lane) sums[lane] += Real(pack.lanes[lane]);
            }
        }
#pragma unroll
        for (int lane = 0; lane < Lanes; ++lane) pack.lanes[lane] = T(sums[lane]);
    }
    pack.store(out + place.offsets[OUT]);
}

#define KERNEL(name, lanes)                                                                         \
    extern "C" __global__ void __launch_bounds__(THREADS)                                           \
    name(T* out, const T* x, const T* updates, const Index* starts, const long long* order,         \
         const Real* totals, Along along, const __grid_constant__ Entries entries,                  \
         const __grid_constant__ Walk walk) {                                                       \
        sum_segment<lanes>(out, x, updates, starts, order, totals, along, entries, walk);           \
    }

KERNEL($name, 1)
KERNEL(${name}_vectors, sizeof(uint4) / sizeof(T))
