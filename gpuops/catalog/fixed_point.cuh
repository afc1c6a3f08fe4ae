#pragma once

#include "scalar.cuh"

// A wrapped result has overflowed if it moved the wrong way from x.
template <class T>
__device__ T add_saturate(T x, T y) {
    const T sum = wrapping(x) + wrapping(y);
    return y > 0 ? (sum < x ? highest<T> : sum) : (sum > x ? lowest<T> : sum);
}

template <class T>
__device__ T subtract_saturate(T x, T y) {
    const T difference = wrapping(x) - wrapping(y);
    return y > 0 ? (difference > x ? lowest<T> : difference)
                 : (difference < x ? highest<T> : difference);
}

template <class T>
__device__ T rmulh(T x, T y) {
    constexpr int k = bit_width<T> - is_signed<T>;
    if (is_signed<T> && x == lowest<T> && y == lowest<T>) return highest<T>;
    // Wrapping spoils only the bits above those that are kept.
    if constexpr (sizeof(T) <= 2) {
        return (wrapping(x) * wrapping(y) + (1u << (k - 1))) >> k;
    } else {
        const auto low = (unsigned long long)x * (unsigned long long)y;
        const auto round_up = low >> (k - 1) & 1;
        if constexpr (sizeof(T) == 4) return (low >> k) + round_up;
        else if constexpr (is_signed<T>) return (wrapping(__mul64hi(x, y)) << 1 | low >> k) + round_up;
        else return __umul64hi(x, y) + round_up;
    }
}
