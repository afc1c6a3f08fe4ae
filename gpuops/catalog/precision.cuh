// Keeps exponentials accurate far out in their tails, with no wider type: float64 has none,
// and many GPUs are slow in it.
#pragma once

#include "scalar.cuh"

// Double-float arithmetic: the sum of two floats holds twice the digits. exp turns an absolute
// error of its argument into a relative one, so a large argument needs them.
template <class T>
struct Twofold {
    T high, low = 0;

    static __device__ Twofold constant(double high, double low) {
        return {T(high), T(high - T(high) + low)};
    }

    __device__ Twofold operator*(Twofold other) const {
        const T product = high * other.high;
        return {product, fma(high, other.high, -product) + fma(high, other.low, low * other.high)};
    }

    __device__ Twofold operator+(Twofold other) const {
        const T sum = high + other.high, taken = sum - high;
        return {sum, (high - (sum - taken)) + (other.high - taken) + (low + other.low)};
    }
};

// exp(-t) for t from 0 to LIMIT. It stays whole where it would underflow, since a product with it
// may not. Each step out of the tail costs two roundings, and there are at most two.
template <class T>
struct Decay {
    static constexpr bool SINGLE = sizeof(T) == 4;
    static constexpr T NORMAL = SINGLE ? 80 : 700;  // exp(-NORMAL) is well above the subnormals
    static constexpr T STEP = SINGLE ? 64 : 640;    // subtracting this from a larger t is exact
    static constexpr T EXP_STEP = SINGLE ? 1.603810890548638e-28 : 1.1259823474166023e-278;
    // From here on, even LIMIT * the largest float * exp(-t) rounds to zero.
    static constexpr T LIMIT = NORMAL + 2 * STEP;

    T head;
    int steps;

    __device__ explicit Decay(T t) : steps((t > NORMAL) + (t > NORMAL + STEP)) {
        head = exp(steps * STEP - t);
    }

    __device__ explicit Decay(Twofold<T> t) : Decay(t.high) { head = fma(head, -t.low, head); }

    // `modest` is at most LIMIT, and `any` has any size.
    __device__ T times(T modest, T any = 1) const {
        T product = head * modest * any;
        if (steps > 0) product *= EXP_STEP;
        if (steps > 1) product *= EXP_STEP;
        return product;
    }
};
