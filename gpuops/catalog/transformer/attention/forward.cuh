// The forward pass in plain arithmetic. Values wider than COLUMNS go to several blocks.
#pragma once

#include "plain.cuh"

KERNEL(T* out, const T* q, const T* k, const T* v, const __grid_constant__ Problem problem) {
    const Part part(problem.heads, problem.queries, problem.value_size, true);
    if (part.batch >= problem.batches) return;
    const int seen = problem.keys_seen(part.row + ROWS);
    const Matrix queries(q, problem.q, part.batch, part.head, problem.queries, problem.size);
    const Matrix keys(k, problem.k, part.batch, part.head, seen, problem.size);
    const Matrix values(v, problem.v, part.batch, part.head, seen, problem.value_size);

    Sums sums = {};
    OnlineSoftmax rows[OWN];
#pragma unroll 1
    for (int first_key = 0; first_key < seen; first_key += STEP) {
        Weights weights = {};
        dot_products(weights, queries, part.row, keys, first_key);
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const Real rescale = rows[i].weigh(weights[i], problem, part.row + own_row(i), first_key);
#pragma unroll
            for (int n = 0; n < RUNS * LANES; ++n) sums[i][n / LANES][n % LANES] *= rescale;
        }
        add_weighted_rows(sums, weights, values, first_key, part.column, part.row + own_row(0) < problem.queries);
    }
    const Matrix result(out, problem.out, part.batch, part.head, problem.queries, problem.value_size);
#pragma unroll
    for (int i = 0; i < OWN; ++i) store_row(result, part, sums, i, rows[i].inverse_total());
}
