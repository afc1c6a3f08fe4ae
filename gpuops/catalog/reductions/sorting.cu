// The first k of each row in sorted order, with their positions. sorting.py fills in the fields.
// Blocks sort tiles in shared memory, and rows of several tiles then merge the sorted runs.
#include "scalar.cuh"
#include "walk.cuh"

using Bits = $Bits;    // of an element
using Field = $Field;  // unsigned, and wide enough for those bits and for a position
using Index = $Index;
constexpr int THREADS = $threads, ITEMS = $items, TILE = THREADS * ITEMS, FAN_IN = $fan_in;

// No two of a row are equal, so every way to sort them gives the stable order.
struct alignas(2 * sizeof(Field)) Entry {
    Field key, position;

    __device__ bool operator<(Entry other) const {
        return key < other.key || (key == other.key && position < other.position);
    }
};

// All dtypes of one width share the kernels, and these numbers say how to order the bits.
struct Order {
    Field sign_bit;  // 0 if unsigned
    Field infinity;  // its bits, or 0 for an integer
    Field flip;      // all ones to put the greatest first

    // -0 equals +0, and all NaNs are equal and greater than infinity.
    __device__ Field key_of(Field bits) const {
        if (!infinity) return bits ^ sign_bit ^ flip;
        const Field size = bits & ~sign_bit;
        return (size > infinity ? ~Field(0) : bits & sign_bit ? sign_bit - size : sign_bit + size) ^ flip;
    }
};

enum { X, VALUES, POSITIONS, OPERANDS };
using Rows = gpuops::Walk<Index, OPERANDS>;

struct Along {
    Index length, k;
    Index strides[OPERANDS];
};

// A row's sorted runs. Each keeps the first of `span` columns, in `kept` slots.
struct Runs {
    Index count, span, kept;

    __device__ Index size(Index run, Index length) const { return min(kept, length - run * span); }
};

// The value is read again, as its key has lost the sign of a zero and the payload of a NaN.
__device__ void emit(Bits* values, long long* positions, const Bits* x, const Along& along,
                     const Rows& rows, Index row, Index rank, Index position) {
    const auto place = rows.locate(row);
    values[place.offsets[VALUES] + rank * along.strides[VALUES]] = x[place.offsets[X] + position * along.strides[X]];
    positions[place.offsets[POSITIONS] + rank * along.strides[POSITIONS]] = position;
}

// One step of a bitonic network on the first `live` entries: each whose bit `stride` is clear is
// put in order with its partner, at its own slot ^ mask.
__device__ void exchange(Entry* tile, int live, int stride, int mask) {
    // The lower slots of near pairs fill only half of the banks, so half of the lanes go first to
    // the upper one. That leaves no bank conflict.
    constexpr int HALF_OF_THE_BANKS = 64 / sizeof(Entry);
    const bool upper_first = stride <= HALF_OF_THE_BANKS && threadIdx.x & HALF_OF_THE_BANKS;
#pragma unroll 1
    for (int pair = threadIdx.x; pair < live / 2; pair += blockDim.x) {
        const int slot = (2 * pair - (pair & (stride - 1))) ^ (upper_first ? mask : 0);
        const Entry a = tile[slot], b = tile[slot ^ mask];
        if ((b < a) != upper_first) tile[slot] = b, tile[slot ^ mask] = a;
    }
    __syncthreads();
}

// Bitonic top-k (Shanbhag, Pirk and Madden, 2018). Sort runs of at least k. The better of each
// pair from one run and another reversed then form a bitonic run that holds the best of both.
// So each fold halves the entries, and the work is n log^2 k.
//
// A tile holds 2^width_log columns of 2^rows_log rows. A slot's bits are, from the lowest: the
// place in a run, the row, and the run. The upper half of the tile then folds onto the lower.
// With `out_runs`, a row has several tiles, and the results go there.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(Bits* __restrict__ values, long long* __restrict__ positions, const Bits* __restrict__ x,
      Entry* __restrict__ out_runs, Runs runs, int run_log, int rows_log, int width_log, Order order,
      Along along, const __grid_constant__ Rows rows) {
    __shared__ Entry tile[TILE];
    const int run = 1 << run_log, finally_live = run << rows_log;
    const Index first_row = Index(blockIdx.x / unsigned(runs.count)) << rows_log;
    const Index own_run = blockIdx.x % unsigned(runs.count);
    int live = 1 << (width_log + rows_log);

    Index row_of[ITEMS], columns[ITEMS];
    gpuops::Place<Index, OPERANDS> places[ITEMS];
    Bits loaded[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int slot = threadIdx.x + i * blockDim.x;
        const Index row = first_row + ((slot & (finally_live - 1)) >> run_log);
        const int column = slot >> (run_log + rows_log) << run_log | (slot & (run - 1));
        columns[i] = slot < live && row < rows.count ? own_run * TILE + column : along.length;
        row_of[i] = min(row, rows.count - 1);
    }
    rows.locate(row_of, places);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        loaded[i] = columns[i] < along.length ? x[places[i].offsets[X] + columns[i] * along.strides[X]] : 0;
    }
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        // A spare slot comes last: by its key, or in a tie by its position.
        const Field key = columns[i] < along.length ? order.key_of(loaded[i]) : ~Field(0);
        tile[threadIdx.x + i * blockDim.x] = {key, Field(columns[i])};
    }
    __syncthreads();

    const auto sort_bitonic_runs = [&](int size) {
        for (int stride = size / 2; stride > 0; stride /= 2) exchange(tile, live, stride, stride);
    };
#pragma unroll 1
    for (int size = 1; size < run; size *= 2) {
        exchange(tile, live, size, 2 * size - 1);
        sort_bitonic_runs(size);
    }
#pragma unroll 1
    while (live > finally_live) {
        live /= 2;
#pragma unroll 1
        for (int slot = threadIdx.x; slot < live; slot += blockDim.x) {
            const Entry other = tile[live + (slot ^ (run - 1))];
            if (other < tile[slot]) tile[slot] = other;
        }
        __syncthreads();
        sort_bitonic_runs(run);
    }

#pragma unroll 1
    for (int slot = threadIdx.x; slot < live; slot += blockDim.x) {
        const Index row = first_row + (slot >> run_log), rank = slot & (run - 1);
        if (row >= rows.count || rank >= runs.size(own_run, along.length)) continue;
        if (out_runs) out_runs[Index(blockIdx.x) * runs.kept + rank] = tile[slot];
        else emit(values, positions, x, along, rows, row, rank, tile[slot].position);
    }
}

// Merges each FAN_IN runs. A thread takes one entry, whose rank is the number that come before it
// in all of them. Without `out_runs`, they are all of the row's.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_merge(Bits* __restrict__ values, long long* __restrict__ positions, const Bits* __restrict__ x,
              Entry* __restrict__ out_runs, Runs merged, const Entry* __restrict__ in_runs, Runs runs,
              Along along, const __grid_constant__ Rows rows) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    const Index row = item / runs.kept / runs.count, own_run = item / runs.kept % runs.count;
    Index rank = item % runs.kept;
    if (row >= rows.count || rank >= runs.size(own_run, along.length)) return;

    const Entry entry = in_runs[item];
    const Index group = own_run / FAN_IN, stop = min((group + 1) * FAN_IN, runs.count);
#pragma unroll 1
    for (Index run = group * FAN_IN; run < stop && rank < merged.kept; ++run) {
        const Entry* const others = in_runs + (row * runs.count + run) * runs.kept;
        Index before = 0, at_most = run == own_run ? 0 : runs.size(run, along.length);
        while (before < at_most) {
            const Index middle = before + (at_most - before) / 2;
            if (others[middle] < entry) before = middle + 1;
            else at_most = middle;
        }
        rank += before;
    }
    if (rank >= merged.kept) return;
    if (out_runs) out_runs[(row * merged.count + group) * merged.kept + rank] = entry;
    else emit(values, positions, x, along, rows, row, rank, entry.position);
}

// The way back, for a gradient. The walk is over `values`, and x has no stride along the axis.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_put_back(const Bits* __restrict__ values, const long long* __restrict__ positions,
                 Bits* __restrict__ x, Index axis_stride, const __grid_constant__ Rows walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    const auto place = walk.locate(item);
    x[place.offsets[X] + Index(positions[place.offsets[POSITIONS]]) * axis_stride] = values[place.offsets[VALUES]];
}
