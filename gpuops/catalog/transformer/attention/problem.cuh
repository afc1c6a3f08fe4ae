// The arguments of attention's kernels, and what all of them do alike. It needs attention.cu.
#pragma once

#define MINUS_INFINITY Real(__int_as_float(0xff800000))

// Of a tensor (batch, heads, length, size).
struct Layout {
    long long batch, head, row, column;  // strides, in elements
    long long group;                     // the query heads that share one of its heads
    long long has_vectors;               // whether its rows are whole, aligned runs of 16 bytes
};

// scale = sign * factor. The peak is found among sign * q.k, and subtracted before the factor
// multiplies: a huge score then costs no digits, and 0 or a negative scale cannot undo the mask.
struct Problem {
    Layout q, k, v, out;  // for a gradient, `out` is dout's
    int batches, heads, queries, keys, size, value_size, is_causal;
    Real sign, factor;

    // How many keys the queries before `stop` can see. Later ones are never read.
    __device__ int keys_seen(int stop) const { return is_causal ? min(keys, min(stop, queries)) : keys; }

    __device__ bool is_visible(int query, int key) const { return key < keys && !(is_causal && key > query); }
};

// One head of a tensor.
template <class Element>
struct Matrix {
    Element* data;
    const Layout& layout;
    int rows, columns;

    __device__ Matrix(Element* tensor, const Layout& layout, int batch, int query_head, int rows, int columns)
        : data(tensor + batch * layout.batch + query_head / int(layout.group) * layout.head),
          layout(layout), rows(rows), columns(columns) {}

    __device__ bool has(int row, int column) const { return row < rows && column < columns; }

    __device__ Element* at(int row, int column) const { return data + row * layout.row + column * layout.column; }
};

// The part of a result that this block computes. A grid may have spare blocks, past the last batch.
struct Part {
    int row, column, head, batch;

    // Under a causal mask the last queries take longest, so they start first.
    __device__ Part(int heads, int rows, int columns, bool last_rows_first) {
        unsigned long long rest = (unsigned long long)blockIdx.z * gridDim.x + blockIdx.x;
        const auto take = [&](unsigned extent) {
            const int index = rest % extent;
            rest /= extent;
            return index;
        };
        const int row_tiles = (rows + ROWS - 1) / ROWS;
        column = take((columns + COLUMNS - 1) / COLUMNS) * COLUMNS;
        const int tile = take(row_tiles);
        row = (last_rows_first ? row_tiles - 1 - tile : tile) * ROWS;
        head = take(heads);
        batch = rest;
    }
};

// What to subtract from a row's scores. While all are -inf, their weights must be 0 and not NaN.
__device__ Real origin_of(Real peak) { return peak == MINUS_INFINITY ? 0 : peak; }

// A row with no weight at all gives zeros, as in PyTorch.
__device__ Real inverse_of(Real total) { return total == 0 ? 0 : 1 / total; }

// Over the `Lanes` neighbours that share a row, each of which gets the same bits.
template <int Lanes, class Combine>
__device__ Real across_lanes(Real value, Combine combine) {
#pragma unroll
    for (int step = 1; step < Lanes; step *= 2) value = combine(value, __shfl_xor_sync(~0u, value, step));
    return value;
}

template <int Lanes>
__device__ Real max_across(Real value) {
    return across_lanes<Lanes>(value, [](Real a, Real b) { return fmax(a, b); });
}

template <int Lanes>
__device__ Real sum_across(Real value) {
    return across_lanes<Lanes>(value, [](Real a, Real b) { return a + b; });
}
