// 8-bit floats that convert as NumPy's do: to nearest even, and past the largest value to infinity,
// or to NaN in e4m3, which has none. `cvt` only saturates, and needs sm_89. cuda_fp8.h would
// triple the time of a compile.
#pragma once

namespace gpuops {

template <int FractionBits, bool HasInfinity>
struct Float8 {
    unsigned char bits;

    Float8() = default;

    // An integer that float32 would round is far out of range.
    template <class T>
    __device__ explicit Float8(T value) : bits(encode(float(value))) {}

    // Rounding to odd first leaves the second rounding as if it were the only one.
    __device__ explicit Float8(double value) {
        const float cut = __double2float_rz(value);
        bits = encode(__uint_as_float(__float_as_uint(cut) | (cut != value)));
    }

    __device__ operator float() const {
        const unsigned code = bits & 0x7F;
        // In float32's fields, subnormals too are off only by the difference of the biases.
        float size = __uint_as_float(code << DROPPED) * power_of_two(127 - BIAS);
        if (code >= OVERFLOWED) size = __uint_as_float(0x7FC00000);
        if (code == OVERFLOWED && HasInfinity) size = __uint_as_float(0x7F800000);
        return __uint_as_float(__float_as_uint(size) | unsigned(bits & 0x80) << 24);
    }

private:
    static constexpr int DROPPED = 23 - FractionBits, BIAS = (64 >> FractionBits) - 1;
    static constexpr unsigned OVERFLOWED = HasInfinity ? 0x7C : 0x7F, QUIET = HasInfinity ? 0x7E : 0x7F;

    static __device__ float power_of_two(int exponent) { return __uint_as_float((127 + exponent) << 23); }

    static __device__ unsigned char encode(float value) {
        const float size = fabsf(value);
        const unsigned word = __float_as_uint(size);
        const unsigned rounded = (word + (1 << (DROPPED - 1)) - 1 + (word >> DROPPED & 1)) >> DROPPED;
        unsigned code = min(rounded - ((127 - BIAS) << FractionBits), OVERFLOWED);
        // The last bit of a sum with this is worth one subnormal, so the addition rounds.
        const float shifter = power_of_two(1 - BIAS + DROPPED);
        if (size < power_of_two(1 - BIAS)) code = __float_as_uint(size + shifter) & 0xFF;
        if (isnan(value)) code = QUIET;
        return code | (__float_as_uint(value) >> 24 & 0x80);
    }
};

using float8_e4m3fn = Float8<3, false>;
using float8_e5m2 = Float8<2, true>;

}  // namespace gpuops
