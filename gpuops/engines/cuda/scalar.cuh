// Helpers that every elementwise expression can use.
#pragma once

template <class T> constexpr bool is_float = false;
template <> constexpr bool is_float<float> = true;
template <> constexpr bool is_float<double> = true;

template <class T> constexpr bool is_signed = T(-1) < T(0);
template <class T> constexpr int bit_width = 8 * sizeof(T);

// The range of an integer type.
template <class T> constexpr T highest = T(~0ull >> (64 - bit_width<T> + is_signed<T>));
template <class T> constexpr T lowest = T(~highest<T>);

// An integer as an unsigned one of at least 32 bits, whose overflow C++ defines. A float as it is.
template <class T>
__device__ auto wrapping(T value) {
    if constexpr (is_float<T>) return value;
    else if constexpr (sizeof(T) == 8) return static_cast<unsigned long long>(value);
    else return static_cast<unsigned int>(value);
}

// Unlike fmax and fmin, these pass a NaN on. Like them, they put -0 below +0.
template <class T>
__device__ T maximum(T a, T b) {
    if constexpr (is_float<T>) return isnan(a) || isnan(b) ? a + b : fmax(a, b);
    else return a > b ? a : b;
}

template <class T>
__device__ T minimum(T a, T b) {
    if constexpr (is_float<T>) return isnan(a) || isnan(b) ? a + b : fmin(a, b);
    else return a < b ? a : b;
}

template <class T>
__device__ T clip(T value, T low, T high) {
    return minimum(maximum(value, low), high);
}
