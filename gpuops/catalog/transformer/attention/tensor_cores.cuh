// The forward pass on tensor cores, for 16-bit floats. Both head sizes are padded to COLUMNS.
//
// Each warp owns bands of 16 queries, so warps never exchange results. The scores' accumulators
// become the next product's left factor without leaving their registers. A tile of v is in flight
// during q k^T, and the next tile of k during the softmax and the product with v.
#pragma once

#include "mma.cuh"
#include "pack.cuh"

constexpr int WARP_ROWS = ROWS / (THREADS / 32), BANDS = WARP_ROWS / 16;
constexpr int CHUNK = gpuops::CHUNK_BYTES / sizeof(T), CHUNKS = COLUMNS / CHUNK;
constexpr int ROW_BYTES = COLUMNS * sizeof(T);
constexpr int Q_TILE = 0, K_TILE = ROWS * ROW_BYTES, V_TILE = K_TILE + STEP * ROW_BYTES;

extern __shared__ __align__(128) unsigned char tiles[];

// In mma's accumulators: [band][8 columns][2 * half + column], where half 1 is 8 rows further down.
using Scores = float[BANDS][STEP / 8][4];
using Sums = float[BANDS][COLUMNS / 8][4];
using Totals = float[BANDS][4];
using Peaks = float[BANDS][2];

__device__ int lane() { return threadIdx.x % 32; }
__device__ int warp_row() { return threadIdx.x / 32 * WARP_ROWS; }

__device__ T* element(int tile, int row, int column) {
    return reinterpret_cast<T*>(tiles + tile + gpuops::swizzled<CHUNKS>(row, column / CHUNK)) + column % CHUNK;
}

// With zeros for all that the matrix lacks.
template <int Rows>
__device__ void start_load(int tile, const Matrix<const T>& matrix, int first) {
    if (matrix.layout.has_vectors) {
        constexpr int AT_ONCE = THREADS / CHUNKS;
        const int row = threadIdx.x / CHUNKS, column = threadIdx.x % CHUNKS * CHUNK;
        const int rows_left = column < matrix.columns ? matrix.rows - first - row : 0;
        const T* source = matrix.data + (first + row) * matrix.layout.row + column;
#pragma unroll
        for (int down = 0; down < Rows; down += AT_ONCE, source += AT_ONCE * matrix.layout.row) {
            const unsigned target = gpuops::shared_address(element(tile, row + down % 8, column));
            gpuops::cp_async(target + down / 8 * 8 * ROW_BYTES, source, down < rows_left ? gpuops::CHUNK_BYTES : 0);
        }
    } else {
#pragma unroll 1
        for (unsigned item = threadIdx.x; item < Rows * COLUMNS; item += THREADS) {
            const int row = item / COLUMNS, column = item % COLUMNS;
            *element(tile, row, column) = matrix.has(first + row, column) ? *matrix.at(first + row, column) : T(0.0f);
        }
    }
    gpuops::cp_async_commit();
}

__device__ void finish_loads() {
    gpuops::cp_async_wait<0>();
    __syncthreads();
}

// A lane's addresses for ldmatrix, in squares of 16 x 16. The swizzle repeats every 4 squares
// across, so 4 registers and constant offsets reach all of a tile.
struct Squares {
    unsigned tile, offset;

    __device__ Squares(int tile, int row, int chunk)
        : tile(gpuops::shared_address(tiles) + tile), offset(gpuops::swizzled<CHUNKS>(row, chunk)) {}

    __device__ unsigned at(int down, int across) const {
        return tile + (offset ^ across % 4 * 32) + across / 4 * 128 + down * 16 * ROW_BYTES;
    }
};

__device__ void multiply_by_keys(Scores& scores) {
    const Squares q(Q_TILE, warp_row() + lane() % 16, lane() / 16);
    const Squares k(K_TILE, lane() % 8 + lane() / 16 * 8, lane() / 8 % 2);
#pragma unroll
    for (int depth = 0; depth < COLUMNS / 16; ++depth) {
        unsigned a[BANDS][4], b[4];
#pragma unroll
        for (int band = 0; band < BANDS; ++band) gpuops::ldmatrix(a[band], q.at(band, depth));
#pragma unroll
        for (int n = 0; n < STEP / 16; ++n) {
            gpuops::ldmatrix(b, k.at(n, depth));
#pragma unroll
            for (int band = 0; band < BANDS; ++band) {
                gpuops::mma<T>(scores[band][2 * n], a[band], b[0], b[1]);
                gpuops::mma<T>(scores[band][2 * n + 1], a[band], b[2], b[3]);
            }
        }
    }
}

__device__ void mask(Scores& scores, const Problem& problem, int first_query, int first_key) {
    // Both count from the tile's first key. Otherwise each row's limit would keep a register for good.
    const int keys = problem.keys - first_key, diagonal = problem.is_causal ? first_query - first_key : STEP;
#pragma unroll
    for (int row = 0; row < 2 * BANDS; ++row) {
        const int seen = min(keys, diagonal + 8 * row + lane() / 4 + 1) - lane() % 4 * 2;
#pragma unroll
        for (int i = 0; i < STEP / 4; ++i) {
            if (i / 2 * 8 + i % 2 >= seen) scores[row / 2][i / 2][row % 2 * 2 + i % 2] = MINUS_INFINITY;
        }
    }
}

// A weight that this flushes to zero is 2^-126 of the largest.
__device__ float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The online softmax: scores become weights, and what has been summed follows the new peak.
__device__ void weigh(Scores& scores, Peaks& peaks, Totals& totals, Sums& sums, float factor) {
#pragma unroll
    for (int row = 0; row < 2 * BANDS; ++row) {
        const int band = row / 2, half = row % 2;
        const auto score = [&](int i) -> float& { return scores[band][i / 2][2 * half + i % 2]; };
        float peak = peaks[band][half];
#pragma unroll
        for (int i = 0; i < STEP / 4; ++i) peak = fmax(peak, score(i));
        peak = max_across<4>(peak);
        const float origin = origin_of(peak), rescale = fast_exp2((peaks[band][half] - origin) * factor);
        peaks[band][half] = peak;
#pragma unroll
        for (int i = 0; i < STEP / 4; ++i) score(i) = fast_exp2((score(i) - origin) * factor);
#pragma unroll
        for (int i = 0; i < COLUMNS / 4; ++i) sums[band][i / 2][2 * half + i % 2] *= rescale;
        totals[band][2 * half + 1] = totals[band][2 * half] *= rescale;
    }
}

// The totals are a product with ones. That is cheaper than adding, and sums the weights as they
// were rounded, so the result is a true mean: it cannot overflow, and a constant v comes back.
__device__ void multiply_by_values(const Scores& weights, Totals& totals, Sums& sums) {
    const Squares v(V_TILE, lane() % 16, lane() / 16);
    const unsigned ones = gpuops::rounded_pair<T>(1, 1);
#pragma unroll
    for (int depth = 0; depth < STEP / 16; ++depth) {
        unsigned a[BANDS][4], b[4];
#pragma unroll
        for (int band = 0; band < BANDS; ++band) {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const float* pair = weights[band][2 * depth + i / 2] + i % 2 * 2;
                a[band][i] = gpuops::rounded_pair<T>(pair[0], pair[1]);
            }
            gpuops::mma<T>(totals[band], a[band], ones, ones);
        }
#pragma unroll
        for (int n = 0; n < COLUMNS / 16; ++n) {
            gpuops::ldmatrix<true>(b, v.at(depth, n));
#pragma unroll
            for (int band = 0; band < BANDS; ++band) {
                gpuops::mma<T>(sums[band][2 * n], a[band], b[0], b[1]);
                gpuops::mma<T>(sums[band][2 * n + 1], a[band], b[2], b[3]);
            }
        }
    }
}

// Through the warp's own rows of q's tile, so that each lane stores 16 bytes.
__device__ void store(const Matrix<T>& out, int first, const Sums& sums, const Totals& totals) {
#pragma unroll
    for (int row = 0; row < 2 * BANDS; ++row) {
        const float inverse = inverse_of(totals[row / 2][row % 2 * 2]);
#pragma unroll
        for (int n = 0; n < COLUMNS / 8; ++n) {
            const float* pair = sums[row / 2][n] + row % 2 * 2;
            T* target = element(Q_TILE, warp_row() + 8 * row + lane() / 4, 8 * n) + lane() % 4 * 2;
            *reinterpret_cast<unsigned*>(target) = gpuops::rounded_pair<T>(pair[0] * inverse, pair[1] * inverse);
        }
    }
    __syncwarp();
    const int width = out.layout.has_vectors ? CHUNK : 1;
#pragma unroll 1
    for (unsigned item = lane() * width; item < WARP_ROWS * COLUMNS; item += 32 * width) {
        const int row = warp_row() + item / COLUMNS, column = item % COLUMNS;
        if (!out.has(first + row, column)) continue;
        if (out.layout.has_vectors) {
            gpuops::Pack<T, CHUNK> chunk;
            chunk.load(element(Q_TILE, row, column));
            chunk.store(out.at(first + row, column));
        } else {
            *out.at(first + row, column) = *element(Q_TILE, row, column);
        }
    }
}

KERNEL(T* out, const T* q, const T* k, const T* v, const __grid_constant__ Problem problem) {
    const Part part(problem.heads, problem.queries, COLUMNS, true);
    if (part.batch >= problem.batches) return;
    const int seen = problem.keys_seen(part.row + ROWS), first_query = part.row + warp_row();
    const Matrix keys(k, problem.k, part.batch, part.head, seen, problem.size);
    const Matrix values(v, problem.v, part.batch, part.head, seen, problem.value_size);

    start_load<ROWS>(Q_TILE, {q, problem.q, part.batch, part.head, problem.queries, problem.size}, part.row);
    start_load<STEP>(K_TILE, keys, 0);
    finish_loads();
    if (problem.sign != 1) {
        T* const queries = reinterpret_cast<T*>(tiles + Q_TILE);
#pragma unroll 1
        for (int i = threadIdx.x; i < ROWS * COLUMNS; i += THREADS) queries[i] = T(float(queries[i]) * problem.sign);
        __syncthreads();
    }

    Sums sums = {};
    Totals totals = {};
    Peaks peaks;
#pragma unroll
    for (int band = 0; band < BANDS; ++band) peaks[band][0] = peaks[band][1] = MINUS_INFINITY;
    const int seen_by_warp = first_query < problem.queries ? problem.keys_seen(first_query + WARP_ROWS) : 0;
#pragma unroll 1
    for (int first_key = 0; first_key < seen; first_key += STEP) {
        Scores scores = {};
        start_load<STEP>(V_TILE, values, first_key);
        if (first_key < seen_by_warp) multiply_by_keys(scores);
        finish_loads();
        if (first_key + STEP < seen) start_load<STEP>(K_TILE, keys, first_key + STEP);
        if (first_key < seen_by_warp) {
            if (!problem.is_visible(first_query, first_key + STEP - 1)) mask(scores, problem, first_query, first_key);
            weigh(scores, peaks, totals, sums, problem.factor);
            multiply_by_values(scores, totals, sums);
        }
        finish_loads();
    }
    if (first_query >= problem.queries) return;
    store({out, problem.out, part.batch, part.head, problem.queries, problem.value_size}, part.row, sums, totals);
}
