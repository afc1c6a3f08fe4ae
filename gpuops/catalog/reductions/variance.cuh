// The variance or its root in one pass: Welford, with Chan, Golub and LeVeque's parallel merge.
#pragma once

#include "squares.cuh"

struct Variance {
    struct State {
        // The mean is high + low. In one float, its rounding would grow with it into the variance.
        Real high, low;
        Real count;
        Squares<Real> squares;  // of the distances from the mean
    };
    static constexpr Real FAR = sizeof(Real) == 4 ? 0x1p126 : 0x1p1022;
    Real divisor, takes_root;

    __device__ State identity() const { return {}; }

    __device__ State single(T element, Index) const {
        const Real value = Real(element), zero_or_nan = value - value;
        return {value, 0, 1, {zero_or_nan, 0, 0}};
    }

    __device__ State merge(State a, State b) const {
        if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
        // Means of opposite signs may be further apart than the largest float.
        const bool is_far = fabs(b.high - a.high) > FAR;
        const Real unit = is_far ? 4 : 1, per_unit = is_far ? 0.25f : 1;
        const Real distance = fma(b.low - a.low, per_unit, b.high * per_unit - a.high * per_unit);

        const Real count = a.count + b.count, share = b.count / count;
        const Real step = fma(distance, share * unit, a.low), high = a.high + step;
        const auto between = Squares<Real>::of(distance, a.count * share, unit);
        return {high, step - (high - a.high), count, a.squares + b.squares + between};
    }

    __device__ Out finish(State state) const {
        const auto [sum, scale] = state.squares.best();
        if (takes_root) return Out(sqrt(sum) / sqrt(divisor) * scale);
        // A tiny sum over 0 is infinite, so it must not underflow first.
        return Out((divisor == 0 ? sum : sum * scale) / divisor * scale);
    }
};
