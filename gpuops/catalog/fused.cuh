#pragma once

#include "activation.cuh"

template <class T>
__device__ T multiply_add(T x, T y, T z) {
    if constexpr (is_float<T>) return fma(x, y, z);
    else return wrapping(x) * wrapping(y) + wrapping(z);
}

// The slow path, for finite factors: scaled so that the larger product is near 1.
template <class T>
__device__ __noinline__ T rescaled_products(T a, T b, T c, T d) {
    int exponents[4];
    a = frexp(a, exponents), b = frexp(b, exponents + 1);
    c = frexp(c, exponents + 2), d = frexp(d, exponents + 3);
    const int second = exponents[2] + exponents[3];
    const int first = a * b == 0 ? second : exponents[0] + exponents[1], top = max(first, second);
    // In twice the precision, so that no rounding tips a sum near the largest float over.
    using Two = Twofold<T>;
    const Two sum = Two{ldexp(a, first - top)} * Two{b} + Two{ldexp(c, second - top)} * Two{d};
    return ldexp(sum.high + sum.low, top);
}

template <class T>
__device__ T sum_of_products(T a, T b, T c, T d) {
    if constexpr (is_float<T>) {
        // Kahan's algorithm: adding back c * d's error leaves two roundoffs, whatever cancels.
        const T product = c * d, lost = fma(c, d, -product), rough = fma(a, b, product);
        const T sum = lost != 0 && isfinite(product) ? rough + lost : rough;
        // An overflow of c * d spoils the sum, and an underflow the sign of a zero.
        const bool is_suspect = sum == 0 || !isfinite(sum);
        if (!is_suspect || c == 0 || d == 0 || !isfinite(c) || !isfinite(d)) return sum;
        return isfinite(a) && isfinite(b) ? rescaled_products(a, b, c, d) : a * b;
    } else {
        return wrapping(a) * wrapping(b) + wrapping(c) * wrapping(d);
    }
}
