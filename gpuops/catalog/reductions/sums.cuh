// Means and products that overflow only if their result does.
#pragma once

#include "factors.cuh"
#include "sum.cuh"

struct Mean {
    struct State {
        Real sum, shrunk;  // the second serves where the first overflows
    };
    static constexpr Real SHRINK = 0x1p-40;  // no tensor has 2^40 elements
    static constexpr double LARGEST = sizeof(Real) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
    Real length;

    __device__ State identity() const { return {}; }
    __device__ State single(T value, Index) const { return {Real(value), Real(value) * SHRINK}; }
    __device__ State merge(State a, State b) const { return {a.sum + b.sum, a.shrunk + b.shrunk}; }

    __device__ Out finish(State state) const {
        if (!isfinite(state.shrunk)) return Out(state.shrunk);
        const Real mean = isfinite(state.sum) ? state.sum / length : state.shrunk / (length * SHRINK);
        return Out(clip<Real>(mean, -LARGEST, LARGEST));  // which rounding errors could pass
    }
};

struct Product {
    // mantissa * 2^exponent. The mantissa's size is from 1/2 to 1, unless it is 0, infinite or NaN.
    struct State {
        long long exponent;
        Real mantissa;
    };

    __device__ State identity() const { return {0, 1}; }

    __device__ State single(T value, Index) const {
        int exponent;
        const Real mantissa = frexp(Real(value), &exponent);
        return {exponent, mantissa};
    }

    __device__ State merge(State a, State b) const {
        const Real product = a.mantissa * b.mantissa;
        const bool is_low = fabs(product) < Real(0.5);
        return {a.exponent + b.exponent - is_low, is_low ? 2 * product : product};
    }

    __device__ Out finish(State state) const {
        return Out(ldexp(state.mantissa, int(clip(state.exponent, -2000ll, 2000ll))));
    }
};

// For the gradient, which takes the state itself.
struct AllFactors {
    using State = Factors<Real>;

    __device__ State identity() const { return State::of(1); }
    __device__ State single(T value, Index) const { return State::of(Real(value)); }
    __device__ State merge(State a, State b) const { return a * b; }
    __device__ Out finish(State state) const { return Out(state.without(identity())); }
};
