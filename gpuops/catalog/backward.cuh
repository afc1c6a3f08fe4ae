// y times derivatives in which a square may overflow, though the result does not.
#pragma once

#include "activation.cuh"

template <class T>
__device__ T abs_grad(T x, T y) {
    return x > 0 ? y : x != x ? x : T(-wrapping(y));
}

template <class T>
__device__ T sigmoid_grad(T x, T y) {
    const auto slope = wrapping(x) * (1 - wrapping(x));
    if constexpr (is_float<T>) {
        if (isinf(slope)) return x * y * (1 - x);
    }
    return slope * wrapping(y);
}

template <class T>
__device__ T tanh_grad(T x, T y) {
    if constexpr (is_float<T>) {
        const T slope = fma(-x, x, T(1));
        return isinf(slope) ? -x * y * x : slope * y;
    } else {
        return (1 - wrapping(x) * wrapping(x)) * wrapping(y);
    }
}

template <class T>
__device__ T asinh_grad(T x, T y) {
    const T square = fma(x, x, T(1));
    return y / (isinf(square) ? fabs(x) : sqrt(square));
}

template <class T>
__device__ T acosh_grad(T x, T y) {
    const T square = fma(x, x, T(-1));
    return y / (isinf(square) ? fabs(x) : sqrt(square));
}

template <class T>
__device__ T atanh_grad(T x, T y) {
    const T denominator = fma(-x, x, T(1));
    return isinf(denominator) ? -y / x / x : y / denominator;
}
