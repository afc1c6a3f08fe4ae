#pragma once

#include "scalar.cuh"

template <class T>
__device__ T absolute(T x) {
    if constexpr (is_float<T>) return fabs(x);
    else return x > 0 ? x : T(-wrapping(x));
}

template <class T>
__device__ T sign(T x) {
    return x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1);
}

template <class T>
__device__ T power(T x, T y) {
    if constexpr (is_float<T>) {
        return pow(x, y);
    } else {
        if constexpr (is_signed<T>) {
            if (y < 0) return x != 1 && x != -1 ? 0 : y & 1 ? x : 1;
        }
        auto square = wrapping(x), result = wrapping(T(1));
#pragma unroll 1
        for (auto rest = wrapping(y); rest; rest >>= 1, square *= square) {
            if (rest & 1) result *= square;
        }
        return result;
    }
}

// The library's error can tip a length just below the largest float into infinity.
template <class T>
__device__ T length(T x, T y) {
    const T estimate = hypot(x, y);
    if (!isinf(estimate) || isinf(x) || isinf(y)) return estimate;
    constexpr T UP = sizeof(T) == 4 ? 0x1p100 : 0x1p1000;
    const T longer = fmax(fabs(x), fabs(y)) / UP, shorter = fmin(fabs(x), fabs(y)) / UP;
    return sqrt(fma(longer, longer, shorter * shorter)) * UP;
}

// x / hypot(x, y), even where that length overflows.
template <class T>
__device__ T direction(T x, T y) {
    const T scale = fmax(fabs(x), fabs(y)) > 1 ? 0.5 : 1;
    return x * scale / hypot(x * scale, y * scale);
}

// dout * x / (x^2 + y^2), even where the squares leave the range.
template <class T>
__device__ T turning(T x, T y, T dout) {
    const T scale = fmax(fabs(x), fabs(y)) > 1 ? 0.5 : 1;
    return dout * direction(x, y) * scale / hypot(x * scale, y * scale);
}

// Equal operands split a gradient, so that maximum(x, x) passes all of it on.
template <class T>
__device__ T share_if_greater(T own, T other, T dout) {
    return own > other ? dout : own == other ? dout / 2 : 0;
}
