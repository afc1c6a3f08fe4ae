// C++ leaves two integer divisions undefined: by 0, and of the least integer by -1.
#pragma once

#include "scalar.cuh"

template <class T>
__device__ T trunc_divide(T x, T y) {
    if (is_signed<T> && y == T(-1)) return -wrapping(x);
    return y == 0 ? 0 : x / y;
}

template <class T>
__device__ T trunc_remainder(T x, T y) {
    if constexpr (is_float<T>) return fmod(x, y);
    else return y == 0 || (is_signed<T> && y == T(-1)) ? 0 : x % y;
}

// Whether truncating went up, and so one past the floor.
template <class T>
__device__ bool overshot(T remainder, T y) {
    if constexpr (is_signed<T>) return remainder != 0 && (remainder < 0) != (y < 0);
    else return false;
}

template <class T>
__device__ T floor_remainder(T x, T y) {
    const T remainder = trunc_remainder(x, y);
    if constexpr (is_float<T>) {
        if (remainder == 0) return copysign(T(0), y);
    }
    return overshot(remainder, y) ? remainder + y : remainder;
}

template <class T>
__device__ T floor_divide(T x, T y) {
    const T remainder = trunc_remainder(x, y);
    if constexpr (is_float<T>) {
        // The exact remainder settles the cases where x / y rounds to a whole number.
        const T quotient = (x - remainder) / y - T(overshot(remainder, y));
        if (y == 0) return x / y;
        if (quotient == 0) return copysign(T(0), x / y);
        const T whole = floor(quotient);
        return quotient - whole > T(0.5) ? whole + 1 : whole;
    } else {
        return trunc_divide(x, y) - overshot(remainder, y);
    }
}
