#pragma once

#include "scalar.cuh"

template <class T> constexpr bool is_integer = !is_float<T> && !__is_class(T);
template <> constexpr bool is_integer<bool> = false;

// C++ leaves a float that its integer type cannot hold undefined, and PTX's NaN varies by type.
template <class Out, class T>
__device__ Out convert(T x) {
    if constexpr (is_float<T> && is_integer<Out>) {
        if (isnan(x)) return 0;
        // Where T cannot hold the highest integer, it rounds up to the first one too large.
        if (x >= T(highest<Out>)) return highest<Out>;
        if (x <= T(lowest<Out>)) return lowest<Out>;
    }
    return Out(x);
}
