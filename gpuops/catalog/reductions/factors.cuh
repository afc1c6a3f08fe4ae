// The gradient of a product: for each factor, the product of the others. Dividing the result by x
// would fail at a zero, and wherever the result has overflowed or underflowed.
#pragma once

#include "scalar.cuh"

// mantissa * 2^(exponent + CARRY * carries) * 0^zeros * inf^infinities. NaN counts as one of each.
// The members are floats, since a gradient's expression reads them so. The carry keeps them exact.
template <class Real>
struct Factors {
    static constexpr Real CARRY = 0x1p20;
    Real mantissa, exponent, carries, zeros, infinities;

    static __device__ Factors of(Real value) {
        const bool is_zero = !(fabs(value) > 0), is_infinite = !isfinite(value);
        int exponent;
        const Real mantissa = frexp(is_zero || is_infinite ? copysign(Real(1), value) : value, &exponent);
        return {mantissa, Real(exponent), 0, Real(is_zero), Real(is_infinite)};
    }

    __device__ Factors operator*(Factors other) const {
        const Real product = mantissa * other.mantissa, is_low = fabs(product) < Real(0.5);
        const Real sum = exponent + other.exponent - is_low, carry = rint(sum * (1 / CARRY));
        return {product * (1 + is_low), sum - carry * CARRY, carries + other.carries + carry,
                zeros + other.zeros, infinities + other.infinities};
    }

    __device__ Real without(Factors one) const {
        const Real quotient = mantissa / one.mantissa;
        const bool has_zero = zeros > one.zeros, has_infinity = infinities > one.infinities;
        if (has_infinity) return (has_zero ? 0 : quotient) * __int_as_float(0x7f800000);
        const Real power = clip<Real>(carries * CARRY + exponent - one.exponent, -2000, 2000);
        return has_zero ? 0 * quotient : ldexp(quotient, int(power));
    }
};

template <class Real>
__device__ Real times_the_others(Real dout, Real x, Factors<Real> row) {
    return (row * Factors<Real>::of(dout)).without(Factors<Real>::of(x));
}
