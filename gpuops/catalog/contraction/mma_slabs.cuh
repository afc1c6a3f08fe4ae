// A slab's way from global memory, through swizzled shared memory, to the fragments of `mma`.
// It keeps its factor's dense axis: a row is one place if that is K, and otherwise one level.
// Every row of a factor starts on a chunk. The host packs a factor of which that is not true.
#pragma once

#include "gemm.cuh"
#include "mma.cuh"

using gpuops::CHUNK_BYTES;

constexpr int LANES = CHUNK_BYTES / sizeof(T), DEPTH = SLAB_CHUNKS * LANES;

// The chunks that one thread copies into a slab of `Extent` places: the same one of several rows.
template <int Extent>
struct Share {
    static constexpr int COPIES = Extent * SLAB_CHUNKS / THREADS;

    const bool is_k_major;
    const unsigned row_chunks = is_k_major ? SLAB_CHUNKS : Extent / LANES;
    const int row = threadIdx.x / row_chunks, row_step = THREADS / row_chunks;
    const int start = threadIdx.x % row_chunks * LANES;  // in its row

    __device__ static unsigned offset(bool is_k_major, int row, int chunk) {
        return is_k_major ? gpuops::swizzled<SLAB_CHUNKS>(row, chunk) : gpuops::swizzled<Extent / LANES>(row, chunk);
    }

    // `row_step` is a multiple of 8, so all of a thread's chunks are swizzled alike.
    __device__ void copy(unsigned slab, int i, const T* source, int bytes) const {
        gpuops::cp_async(slab + offset(is_k_major, row, start / LANES) + i * THREADS * CHUNK_BYTES, source, bytes);
    }
};

// Copies a matrix slab by slab. Past its edges it gives zeros. In a result that is stored they meet
// only the other factor's zeros, so they never turn an infinity into NaN.
template <int Extent, Major Dense>
struct MatrixReader {
    const Share<Extent> share;
    const int places;
    const long long copy_stride, slab_stride;
    const T* first;  // of this thread's chunks in the current slab
    int rows, bytes;  // from that chunk to the matrix's edges

    __device__ MatrixReader(const T* corner, const Layout& layout, Index extent)
        : share{Dense == Major::either ? layout.is_denser_down != 0 : Dense == Major::k},
          places(min(extent, Index(Extent))),
          copy_stride(share.row_step * pitch(layout)),
          slab_stride(share.is_k_major ? DEPTH : DEPTH * pitch(layout)),
          first(corner + share.row * pitch(layout) + share.start - slab_stride) {}

    __device__ long long pitch(const Layout& layout) const { return share.is_k_major ? layout.across : layout.down; }

    // Goes on to the next slab, of which `levels` lie inside K.
    __device__ void advance(int levels) {
        first += slab_stride;
        rows = (share.is_k_major ? places : levels) - share.row;
        bytes = min(max((share.is_k_major ? levels : places) - share.start, 0), LANES) * sizeof(T);
    }

    __device__ void copy(unsigned slab, int i) const {
        share.copy(slab, i, first + i * copy_stride, i * share.row_step < rows ? bytes : 0);
    }
};

using LeftReader = MatrixReader<HEIGHT, LEFT_MAJOR>;
using RightReader = MatrixReader<WIDTH, RIGHT_MAJOR>;

// The same for a `Source` that finds the chunk at each column and level, or has zeros there.
template <class Source>
struct GatherReader {
    const Source source;
    const Share<WIDTH> share{true};
    typename Source::Column columns[Share<WIDTH>::COPIES];
    typename Source::Level level;
    Index next_level = share.start;
    bool is_inside;

    __device__ GatherReader(const Source& source) : source(source) {
#pragma unroll
        for (int i = 0; i < Share<WIDTH>::COPIES; ++i) columns[i] = source.column(share.row + i * share.row_step);
    }

    __device__ void advance(int levels) {
        is_inside = share.start < levels;
        level = source.level(is_inside ? next_level : 0);
        next_level += DEPTH;
    }

    __device__ void copy(unsigned slab, int i) const {
        const bool is_stored = is_inside && source.holds(columns[i], level);
        share.copy(slab, i, source.address(columns[i], level), is_stored ? CHUNK_BYTES : 0);
    }
};

constexpr int FRAGMENTS = WARP_SIDE / 16;

// A warp's part of one factor for one step along K: two chunks of 16 places in each fragment.
using Fragments = unsigned[FRAGMENTS][4];

// `mma` takes the left factor's 8 x 8 matrices chunk by chunk, and the right one's by 8 places.
template <int Extent, bool IsLeft>
struct FragmentReader {
    const bool is_k_major;
    unsigned first;  // the offset of this lane's row in the first fragment of the first step

    __device__ FragmentReader(bool is_k_major, int first_place) : is_k_major(is_k_major) {
        const int row = threadIdx.x % 8, low = threadIdx.x / 8 % 2, high = threadIdx.x / 16 % 2;
        const int place = first_place + 8 * (IsLeft ? low : high), chunk = IsLeft ? high : low;
        first = Share<Extent>::offset(is_k_major, row + (is_k_major ? place : 8 * chunk), is_k_major ? chunk : place / 8);
    }

    // The swizzle is an XOR, so a move along a row is one too. A move of 16 rows only adds.
    __device__ void read(Fragments& fragments, unsigned slab, int step) const {
        if (is_k_major) {
#pragma unroll
            for (int i = 0; i < FRAGMENTS; ++i) {
                gpuops::ldmatrix(fragments[i], slab + (first ^ step * 2 * CHUNK_BYTES) + i * 16 * DEPTH * sizeof(T));
            }
        } else {
#pragma unroll
            for (int i = 0; i < FRAGMENTS; ++i) {
                gpuops::ldmatrix<true>(fragments[i], slab + (first ^ i * 2 * CHUNK_BYTES) + step * 16 * Extent * sizeof(T));
            }
        }
    }
};
