// A sum of squares that neither overflows nor underflows, with no branch and no second pass.
#pragma once

// It is kept at three scales. The plain one serves unless it overflowed or is tiny, and then
// the values are known to suit another.
template <class Real>
struct Squares {
    static constexpr Real SCALE = sizeof(Real) == 4 ? 0x1p88 : 0x1p600;
    Real plain, shrunk, grown;

    // Of weight * (value * unit)^2, where the unit is a small power of two.
    static __device__ Squares of(Real value, Real weight = 1, Real unit = 1) {
        const auto term = [=](Real scale) { return value * (scale * unit) * weight * (value * (scale * unit)); };
        return {term(1), term(1 / SCALE), term(SCALE)};
    }

    __device__ Squares operator+(Squares other) const {
        return {plain + other.plain, shrunk + other.shrunk, grown + other.grown};
    }

    // The true sum is sum * scale^2.
    struct Scaled {
        Real sum, scale;
    };

    __device__ Scaled best() const {
        if (isinf(plain)) return {shrunk, SCALE};
        return plain < 1 / SCALE ? Scaled{grown, 1 / SCALE} : Scaled{plain, 1};
    }

    // The slope of the sum's root in the term (x - high - low)^2. As in PyTorch, 0 at the kink.
    __device__ Real slope_of_root(Real x, Real high = 0, Real low = 0) const {
        const auto [sum, scale] = best();
        const Real unit = scale > 1 ? 1 / SCALE : scale < 1 ? SCALE : 1;
        return sum == 0 ? 0 : (x * unit - high * unit - low * unit) / sqrt(sum);
    }
};
