// The gradients, which compute the weights p again, tile by tile.
//
//   dp = dout v^T    ds = p (dp - mean)    mean = sum(p dp) over a query's keys
//   dq = scale ds k    dk = scale ds^T q    dv = p^T dout
//
// A first kernel leaves three numbers for each query. Its mean is not FlashAttention's dout.out,
// which would bring in the rounding of a 16-bit result. In the second, a block owns rows of the
// gradient and passes over all that use them, so there are no atomics.
#pragma once

#include "plain.cuh"

enum Input { Q, K, V };

struct Statistics {
    Real origin, inverse_total, mean;
};

// The tensor that the second kernel fills. Its batch has an extent of 1 where it is broadcast.
struct Target {
    Layout layout;
    int input, batches, heads, rows, columns;
};

__device__ long long first_query_of(const Problem& problem, int batch, int head) {
    return ((long long)batch * problem.heads + head) * problem.queries;
}

STATISTICS_KERNEL(Statistics* statistics, const T* q, const T* k, const T* v, const T* dout,
                  const __grid_constant__ Problem problem) {
    const Part part(problem.heads, problem.queries, COLUMNS, true);
    if (part.batch >= problem.batches) return;
    const int seen = problem.keys_seen(part.row + ROWS);
    const Matrix queries(q, problem.q, part.batch, part.head, problem.queries, problem.size);
    const Matrix keys(k, problem.k, part.batch, part.head, seen, problem.size);
    const Matrix values(v, problem.v, part.batch, part.head, seen, problem.value_size);
    const Matrix douts(dout, problem.out, part.batch, part.head, problem.queries, problem.value_size);

    Real sums[OWN] = {};
    OnlineSoftmax rows[OWN];
#pragma unroll 1
    for (int first_key = 0; first_key < seen; first_key += STEP) {
        Weights weights = {}, dp = {};
        dot_products(weights, queries, part.row, keys, first_key);
        dot_products(dp, douts, part.row, values, first_key);
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const int query = part.row + own_row(i);
            sums[i] *= rows[i].weigh(weights[i], problem, query, first_key);
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                if (problem.is_visible(query, first_key + other_row(j))) sums[i] = fma(weights[i][j], dp[i][j], sums[i]);
            }
        }
    }
    statistics += first_query_of(problem, part.batch, part.head);
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
        const int query = part.row + own_row(i);
        const Real inverse = rows[i].inverse_total(), mean = sum_across<TEAM>(sums[i]) * inverse;
        if (other_row(0) == 0 && query < problem.queries) statistics[query] = {origin_of(rows[i].peak), inverse, mean};
    }
}

// Adds what one query head contributes. For dq the block's own rows are queries, and else keys.
__device__ void add_head(Sums& sums, const Statistics* statistics, const T* q, const T* k, const T* v, const T* dout,
                         const Problem& problem, const Part& part, int input, int batch, int head) {
    const bool owns_queries = input == Q;
    const int seen = problem.keys_seen(owns_queries ? part.row + ROWS : problem.queries);
    const auto factor = [&](bool of_queries, bool is_for_dp) {
        const T* tensor = is_for_dp ? (of_queries ? dout : v) : (of_queries ? q : k);
        const Layout& layout = is_for_dp ? (of_queries ? problem.out : problem.v) : (of_queries ? problem.q : problem.k);
        return Matrix(tensor, layout, batch, head, of_queries ? problem.queries : seen,
                      is_for_dp ? problem.value_size : problem.size);
    };
    const Matrix own = factor(owns_queries, false), other = factor(!owns_queries, false);
    statistics += first_query_of(problem, batch, head);

#pragma unroll 1
    for (int first = problem.is_causal && !owns_queries ? part.row : 0; first < other.rows; first += STEP) {
        Weights weights = {}, dp = {};
        dot_products(weights, own, part.row, other, first);
        if (input != V) dot_products(dp, factor(owns_queries, true), part.row, factor(!owns_queries, true), first);
#pragma unroll
        for (int n = 0; n < OWN * OWN; ++n) {
            const int i = n / OWN, j = n % OWN, row = part.row + own_row(i), column = first + other_row(j);
            const int query = owns_queries ? row : column, key = owns_queries ? column : row;
            Real weight = 0;
            if (query < problem.queries && problem.is_visible(query, key)) {
                const Statistics found = statistics[query];
                weight = exp((weights[i][j] * problem.sign - found.origin) * problem.factor) * found.inverse_total;
                if (input != V) weight *= dp[i][j] - found.mean;
            }
            weights[i][j] = weight;
        }
        add_weighted_rows(sums, weights, factor(!owns_queries, input == V), first, part.column, part.row + own_row(0) < own.rows);
    }
}

KERNEL(T* gradient, const Statistics* statistics, const T* q, const T* k, const T* v, const T* dout,
       const __grid_constant__ Problem problem, const __grid_constant__ Target target) {
    const Part part(target.heads, target.rows, target.columns, target.input == Q);
    if (part.batch >= target.batches) return;
    const int group = target.layout.group, first_head = part.head * group;
    const int last_batch = target.batches == problem.batches ? part.batch : problem.batches - 1;

    Sums sums = {};
#pragma unroll 1
    for (int batch = part.batch; batch <= last_batch; ++batch) {
#pragma unroll 1
        for (int head = first_head; head < first_head + group; ++head) {
            add_head(sums, statistics, q, k, v, dout, problem, part, target.input, batch, head);
        }
    }
    const Matrix result(gradient, target.layout, part.batch, first_head, target.rows, target.columns);
#pragma unroll
    for (int i = 0; i < OWN; ++i) store_row(result, part, sums, i, target.input == V ? 1 : problem.sign * problem.factor);
}
