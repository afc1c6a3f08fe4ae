// The GEMM core on FMAs: see gemm.cuh. It needs the constants of tiles.cu.
// Layouts are read at run time, so one kernel serves them all.
#pragma once

#include "gemm.cuh"
#include "pack.cuh"

constexpr int LANES = 16 / sizeof(T), REAL_LANES = 16 / sizeof(Real), OUT_LANES = 16 / sizeof(Out);
constexpr int DEPTH = THREADS * LANES / SIDE;  // so each thread fetches 16 bytes of a slab

// The padding spreads a write along K over the banks.
using Slab = Real[DEPTH][SIDE + REAL_LANES];

__device__ Real widened(T element) { return Real(element); }

template <int Count>
__device__ void read_shared(Real* values, const Real* source) {
    constexpr int WIDTH = Count < REAL_LANES ? Count : REAL_LANES;
#pragma unroll
    for (int first = 0; first < Count; first += WIDTH) {
        gpuops::Pack<Real, WIDTH> pack;
        pack.load(source + first);
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) values[first + i] = pack.lanes[i];
    }
}

// The LANES neighbours that one thread brings into a slab.
struct Share {
    int level, place;  // of the first, along K and across it
    bool is_down;      // whether they follow one another along K

    // Threads follow one another along K if `threads_go_down`, and otherwise across it.
    __device__ Share(bool is_down, bool threads_go_down) : is_down(is_down) {
        const unsigned levels = is_down ? DEPTH / LANES : DEPTH, places = THREADS / levels;
        level = threads_go_down ? threadIdx.x & (levels - 1) : threadIdx.x / places;
        place = threads_go_down ? threadIdx.x / levels : threadIdx.x & (places - 1);
        (is_down ? level : place) *= LANES;
    }

    __device__ void stash(Slab& slab, const T (&values)[LANES]) const {
        Real* const first = &slab[level][place];
        if (is_down) {
#pragma unroll
            for (int i = 0; i < LANES; ++i) first[i * (SIDE + REAL_LANES)] = Real(values[i]);
            return;
        }
#pragma unroll
        for (int start = 0; start < LANES; start += REAL_LANES) {
            gpuops::Pack<Real, REAL_LANES> pack;
#pragma unroll
            for (int i = 0; i < REAL_LANES; ++i) pack.lanes[i] = Real(values[start + i]);
            pack.store(first + start);
        }
    }
};

// Fetches a matrix slab by slab. Past its edges it gives zeros. In a result that is stored they
// meet only the other factor's zeros, so they never turn an infinity into NaN.
struct MatrixReader {
    const Layout& layout;
    const Share share;
    const T* next;
    const int width;  // the places from this thread's first to the matrix's edge
    const bool is_whole;  // whether vectors fill the tile's whole side
    gpuops::Pack<T, LANES> fetched;

    // Threads follow the denser axis. So does a vector, but single loads coalesce only if each
    // thread's own go the other way.
    __device__ MatrixReader(const T* corner, const Layout& layout, Index extent)
        : layout(layout),
          share(layout.is_denser_down == layout.has_vectors, layout.is_denser_down),
          next(corner + (long long)share.level * layout.down + (long long)share.place * layout.across),
          width(int(min(extent, Index(SIDE))) - share.place),
          is_whole(layout.has_vectors && extent >= SIDE) {}

    // `levels` are those of this slab that lie inside K.
    __device__ void fetch(int levels) {
        if (is_whole && levels == DEPTH) fetched.load(next);
        else fetch_with_care(levels);
        next += (long long)DEPTH * layout.down;
    }

    __device__ void fetch_with_care(int levels) {
        const int height = levels - share.level;
        const int count = min(height, width) <= 0 ? 0 : share.is_down ? height : width;
        if (layout.has_vectors && count >= LANES) return fetched.load(next);
        const long long stride = share.is_down ? layout.down : layout.across;
        fetched.whole = {};
#pragma unroll
        for (int i = 0; i < LANES; ++i) {
            if (i < count) fetched.lanes[i] = next[i * stride];
        }
    }

    __device__ void stash(Slab& slab) const { share.stash(slab, fetched.lanes); }
};

using LeftReader = MatrixReader;
using RightReader = MatrixReader;

// The same for a `Source` that finds the vector at each column and level, or has zeros there.
template <class Source>
struct GatherReader {
    const Source source;
    const Share share{true, true};
    const typename Source::Column column = source.column(share.place);
    Index next_level = share.level;
    gpuops::Pack<T, LANES> fetched;

    __device__ GatherReader(const Source& source) : source(source) {}

    __device__ void fetch(int levels) {
        fetched.whole = {};
        if (share.level >= levels) return;
        const auto level = source.level(next_level);
        if (source.holds(column, level)) fetched.load(source.address(column, level));
        next_level += DEPTH;
    }

    __device__ void stash(Slab& slab) const { share.stash(slab, fetched.lanes); }
};

// A thread's results. They lie in runs, interleaved among the threads so that accesses coalesce.
struct Tile {
    static constexpr int ROW_RUN = ROWS < REAL_LANES ? ROWS : REAL_LANES, COLUMN_RUN = LANES;
    static constexpr int THREADS_DOWN = SIDE / ROWS, THREADS_ACROSS = SIDE / COLUMNS;

    const Index height, width;  // from the tile's corner to the result's edges
    Real sums[ROWS][COLUMNS] = {};

    // Each four lanes form a square. Lanes then read shared memory in pairs, at twice the rate.
    __device__ static int row(int i) {
        const int y = threadIdx.x / (2 * THREADS_ACROSS) * 2 + threadIdx.x / 2 % 2;
        return (i / ROW_RUN * THREADS_DOWN + y) * ROW_RUN + i % ROW_RUN;
    }

    __device__ static int column(int j) {
        const int x = threadIdx.x / 4 % (THREADS_ACROSS / 2) * 2 + threadIdx.x % 2;
        return (j / COLUMN_RUN * THREADS_ACROSS + x) * COLUMN_RUN + j % COLUMN_RUN;
    }

    // Adds `depth` products to each result, in order. Double buffering: one slab is multiplied
    // while the next loads, so a step needs one barrier. Two calls need one between them.
    template <class Left, class Right>
    __device__ void accumulate(Left left, Right right, Index depth) {
        __shared__ __align__(16) Slab slabs[2][2];
        // Thin products take the small tile, and leave most of its threads with only loads to do.
        const bool has_results = SIDE > 32 || (row(0) < height && column(0) < width);
        int buffer = 0;
#pragma unroll 1
        for (Index rest = depth;; rest -= DEPTH, buffer ^= 1) {
            if (rest > 0) {
                const int levels = min(rest, Index(DEPTH));
                left.fetch(levels);
                right.fetch(levels);
            }
            if (rest < depth && has_results) multiply(slabs[buffer ^ 1][0], slabs[buffer ^ 1][1]);
            if (rest <= 0) return;
            left.stash(slabs[buffer][0]);
            right.stash(slabs[buffer][1]);
            __syncthreads();
        }
    }

    __device__ void multiply(const Slab& left, const Slab& right) {
#pragma unroll 8
        for (int level = 0; level < DEPTH; ++level) {
            Real a[ROWS], b[COLUMNS];
#pragma unroll
            for (int i = 0; i < ROWS; i += ROW_RUN) read_shared<ROW_RUN>(a + i, &left[level][row(i)]);
#pragma unroll
            for (int j = 0; j < COLUMNS; j += COLUMN_RUN) {
                read_shared<COLUMN_RUN>(b + j, &right[level][column(j)]);
            }
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
#pragma unroll
                for (int j = 0; j < COLUMNS; ++j) sums[i][j] = fma(a[i], b[j], sums[i][j]);
            }
        }
    }

    // Writes `finish(row, column, sum)` to `corner + row * row_stride + offset(column)`.
    template <class Offset, class Finish>
    __device__ void store(Out* out, Index corner, const Result& result, Offset offset, Finish finish) const {
        // Past the last column, that one stands in.
        const auto inside = [&](int j) { return int(min(Index(column(j)), width - 1)); };
        Index offsets[COLUMNS];
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) offsets[j] = offset(inside(j));
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            if (row(i) >= height) return;
            Out* const line = out + corner + row(i) * result.row_stride;
#pragma unroll
            for (int j = 0; j < COLUMNS; j += OUT_LANES) {
                gpuops::Pack<Out, OUT_LANES> pack;
#pragma unroll
                for (int k = 0; k < OUT_LANES; ++k) pack.lanes[k] = Out(finish(row(i), inside(j + k), sums[i][j + k]));
                if (result.has_vectors && column(j) + OUT_LANES <= width) {
                    pack.store(line + offsets[j]);
                    continue;
                }
#pragma unroll
                for (int k = 0; k < OUT_LANES; ++k) {
                    if (column(j + k) < width) line[offsets[j + k]] = pack.lanes[k];
                }
            }
        }
    }
};
