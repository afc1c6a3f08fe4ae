// The reduction that gradients need too.
#pragma once

#include "scalar.cuh"

// Integers of one width share a kernel, which sees them as unsigned. `sign_bit` is 0 if they are.
template <class Element>
__device__ Real widened(Element value, Real sign_bit) {
    if constexpr (is_float<Real>) return Real(value);
    else return (value ^ sign_bit) - sign_bit;
}

struct Sum {
    using State = Real;
    Real sign_bit;

    __device__ State identity() const { return 0; }
    __device__ State single(T value, Index) const { return widened(value, sign_bit); }
    __device__ State merge(State a, State b) const { return a + b; }
    __device__ Out finish(State sum) const { return Out(sum); }
};
