// Norms and logarithms of sums, which overflow only if their result does.
#pragma once

#include "squares.cuh"

struct Norm {
    using State = Squares<Real>;

    __device__ State identity() const { return {}; }
    __device__ State single(T value, Index) const { return State::of(Real(value)); }
    __device__ State merge(State a, State b) const { return a + b; }

    __device__ Out finish(State squares) const {
        const auto [sum, scale] = squares.best();
        return Out(sqrt(sum) * scale);
    }
};

struct LogSumExp {
    // Online softmax's sum, exp(top) * (1 + rest). Leaving the 1 out keeps a tiny rest's digits.
    struct State {
        Real top, rest;
    };

    __device__ State identity() const { return {-__int_as_float(0x7f800000), 0}; }
    __device__ State single(T value, Index) const { return {Real(value), 0}; }

    __device__ State merge(State a, State b) const {
        const State high = a.top > b.top ? a : b, low = a.top > b.top ? b : a;
        const Real gap = low.top == high.top ? 0 : low.top - high.top;  // also of infinities
        return {high.top, fma(1 + low.rest, exp(gap), high.rest)};
    }

    __device__ Out finish(State state) const { return Out(state.top + log1p(state.rest)); }
};
