// Helpers that every elementwise expression can use.
#pragma once

// An integer as an unsigned one of at least 32 bits, whose overflow C++ defines. A float as it is.
template <class T>
__device__ auto wrapping(T value) {
    if constexpr (sizeof(T) == 8) return static_cast<unsigned long long>(value);
    else return static_cast<unsigned int>(value);
}
__device__ inline float wrapping(float value) { return value; }
__device__ inline double wrapping(double value) { return value; }
