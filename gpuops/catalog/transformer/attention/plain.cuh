// Attention's two products in plain arithmetic, for any dtype and head size.
//
// A block owns ROWS rows of one matrix, and passes over the rows of another, STEP at a time. It
// finds the dot products of the two sets, turns them into weights, and adds up weighted rows. A
// thread keeps 4 x 4 of the weights, and a team of neighbouring lanes shares its rows.
#pragma once

#include "pack.cuh"

constexpr int OWN = 4, TEAM = STEP / OWN, TEAMS = THREADS / TEAM;
constexpr int LANES = 16 / sizeof(Real), RUNS = COLUMNS / (TEAM * LANES);  // a run is a vector for each lane
constexpr int PITCH = STEP + LANES;                                        // 8 rows then span all banks
static_assert(OWN * TEAMS == ROWS);

using Vector = gpuops::Pack<Real, LANES>;
using Weights = Real[OWN][OWN];
using Sums = Real[OWN][RUNS][LANES];

__shared__ __align__(16) Real left_tile[ROWS * PITCH], right_tile[STEP * PITCH], term_tile[STEP * COLUMNS];

__device__ int own_row(int i) { return threadIdx.x / TEAM + i * TEAMS; }
__device__ int other_row(int j) { return threadIdx.x % TEAM + j * TEAM; }
__device__ int own_column(int run) { return other_row(run) * LANES; }

// STEP columns of some rows, with zeros for all that the matrix lacks.
__device__ void stage(Real* tile, int pitch, int rows, const Matrix<const T>& matrix, int first_row, int first_column) {
    const int offset = threadIdx.x % (STEP / LANES) * LANES, column = first_column + offset;
#pragma unroll 1
    for (int down = threadIdx.x / (STEP / LANES); down < rows; down += THREADS / (STEP / LANES)) {
        const int row = first_row + down;
        gpuops::Pack<T, LANES> given;
        given.whole = {};
        if (matrix.has(row, column) && matrix.layout.has_vectors) {
            given.load(matrix.at(row, column));
        } else if (matrix.has(row, column)) {
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                if (column + lane < matrix.columns) given.lanes[lane] = *matrix.at(row, column + lane);
            }
        }
        Vector widened;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) widened.lanes[lane] = Real(given.lanes[lane]);
        widened.store(tile + down * pitch + offset);
    }
}

// Swapping the two matrices gives the same bits, which the gradients of k and v rely on.
__device__ void dot_products(Weights& dots, const Matrix<const T>& own, int first_own,
                             const Matrix<const T>& other, int first_other) {
#pragma unroll 1
    for (int first = 0; first < own.columns; first += STEP) {
        __syncthreads();
        stage(left_tile, PITCH, ROWS, own, first_own, first);
        stage(right_tile, PITCH, STEP, other, first_other, first);
        __syncthreads();
        const int stop = first_own + own_row(0) < own.rows ? min(STEP, own.columns - first) : 0;
#pragma unroll 1
        for (int depth = 0; depth < stop; depth += LANES) {
            Vector a[OWN], b[OWN];
#pragma unroll
            for (int i = 0; i < OWN; ++i) {
                a[i].load(left_tile + own_row(i) * PITCH + depth);
                b[i].load(right_tile + other_row(i) * PITCH + depth);
            }
#pragma unroll
            for (int n = 0; n < LANES * OWN * OWN; ++n) {
                const int lane = n / (OWN * OWN), i = n / OWN % OWN, j = n % OWN;
                dots[i][j] = fma(a[i].lanes[lane], b[j].lanes[lane], dots[i][j]);
            }
        }
    }
}

// sums += weights times STEP rows of `terms`. A thread with no rows of the result only helps to stage.
__device__ void add_weighted_rows(Sums& sums, const Weights& weights, const Matrix<const T>& terms,
                                  int first_row, int first_column, bool has_rows) {
    const int columns = min(COLUMNS, terms.columns - first_column);
    __syncthreads();
#pragma unroll
    for (int n = 0; n < OWN * OWN; ++n) left_tile[own_row(n / OWN) * PITCH + other_row(n % OWN)] = weights[n / OWN][n % OWN];
#pragma unroll 1
    for (int done = 0; done < columns; done += STEP) stage(term_tile + done, COLUMNS, STEP, terms, first_row, first_column + done);
    __syncthreads();
    const int stop = has_rows ? min(STEP, terms.rows - first_row) : 0;
#pragma unroll 1
    for (int row = 0; row < stop; ++row) {
        Real weight[OWN];
#pragma unroll
        for (int i = 0; i < OWN; ++i) weight[i] = left_tile[own_row(i) * PITCH + row];
#pragma unroll
        for (int run = 0; run < RUNS; ++run) {
            if (run * TEAM * LANES >= columns) break;
            Vector term;
            term.load(term_tile + row * COLUMNS + own_column(run));
#pragma unroll
            for (int n = 0; n < OWN * LANES; ++n) {
                Real& sum = sums[n / LANES][run][n % LANES];
                sum = fma(weight[n / LANES], term.lanes[n % LANES], sum);
            }
        }
    }
}

// Row i of the thread's sums, times a factor. The lanes of a team fill whole sectors.
__device__ void store_row(const Matrix<T>& out, const Part& part, const Sums& sums, int i, Real factor) {
    const int row = part.row + own_row(i);
#pragma unroll
    for (int run = 0; run < RUNS; ++run) {
        const int column = part.column + own_column(run);
        if (!out.has(row, column)) break;
        gpuops::Pack<T, LANES> result;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) result.lanes[lane] = T(sums[i][run][lane] * factor);
        if (out.layout.has_vectors) {
            result.store(out.at(row, column));
        } else {
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                if (column + lane < out.columns) *out.at(row, column + lane) = result.lanes[lane];
            }
        }
    }
}

// The online softmax of one query. Each lane of the team totals its own keys.
struct OnlineSoftmax {
    Real peak = MINUS_INFINITY, total = 0;

    // Turns dot products into weights. Returns the factor by which earlier sums follow the new peak.
    __device__ Real weigh(Real (&dots)[OWN], const Problem& problem, int query, int first_key) {
        const Real earlier = peak;
#pragma unroll
        for (int j = 0; j < OWN; ++j) {
            dots[j] = problem.is_visible(query, first_key + other_row(j)) ? dots[j] * problem.sign : MINUS_INFINITY;
            peak = fmax(peak, dots[j]);
        }
        peak = max_across<TEAM>(peak);
        const Real origin = origin_of(peak), rescale = exp((earlier - origin) * problem.factor);
        total *= rescale;
#pragma unroll
        for (int j = 0; j < OWN; ++j) total += dots[j] = exp((dots[j] - origin) * problem.factor);
        return rescale;
    }

    __device__ Real inverse_total() const { return inverse_of(sum_across<TEAM>(total)); }
};
