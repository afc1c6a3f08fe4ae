// The cosine between two rows and its gradient for x, as bodies for rowwise.cu.
#pragma once

// mantissa * 2^exponent, which cannot overflow on the way to the result.
struct Scaled {
    Real mantissa;
    int exponent;
};

struct CosineAttributes {
    Scaled scale, eps;
    Real safe_low;
};

// Of x and y times their scales, in the compute type, so an ordinary row is read once. One whose
// squares leave the safe range, as zeros do, takes two more passes: its maximum, and a scaled sum.
struct Sums {
    Real xy, xx, yy;
    Scale x_scale, y_scale;

    __device__ Sums(Row& row, Real safe_low) {
        // The block's rows repeat the pass together. One that was safe gets the same bits again.
#pragma unroll 1
        for (bool is_scaled = false;; is_scaled = true) {
            const auto sums = row.sum([&](Real x, Real y, auto...) {
                x *= x_scale.factor, y *= y_scale.factor;
                return Values<3>{x * y, x * x, y * y};
            });
            xy = sums[0], xx = sums[1], yy = sums[2];
            const auto is_safe = [&](Real sum) { return sum >= safe_low && sum * safe_low <= 1; };
            const bool is_unsafe = row.is_used && !(is_safe(xx) && is_safe(yy));
            if (is_scaled || !__syncthreads_or(is_unsafe)) return;

            const auto largest =
                row.largest([](Real x, Real y, auto...) { return Values<2>{fabs(x), fabs(y)}; });
            if (is_unsafe) x_scale = Scale::of(largest[0]), y_scale = Scale::of(largest[1]);
        }
    }
};

// What to divide by for a row that was scaled by 2^-exponent: its norm, or else eps.
struct Divisor : Scaled {
    bool is_eps;

    __device__ Divisor(Real squares, int row_exponent, Scaled eps) : Scaled{sqrt(squares), 0} {
        is_eps = ldexp(mantissa, row_exponent - eps.exponent) < eps.mantissa;
        if (is_eps) mantissa = eps.mantissa, exponent = eps.exponent - row_exponent;
    }
};

struct CosSim : CosineAttributes {
    template <class Row>
    __device__ void operator()(Row& row) const {
        const Sums sums(row, safe_low);
        const Divisor a(sums.xx, sums.x_scale.exponent, eps), b(sums.yy, sums.y_scale.exponent, eps);
        const Real mantissa = sums.xy / (a.mantissa * b.mantissa) * scale.mantissa;
        row.write_one(ldexp(mantissa, scale.exponent - a.exponent - b.exponent));
    }
};

// The part of y that is not along x, over both norms. The third input is dout.
struct CosSimGradient : CosineAttributes {
    template <class Row>
    __device__ void operator()(Row& row) const {
        const Sums sums(row, safe_low);
        const Divisor a(sums.xx, sums.x_scale.exponent, eps), b(sums.yy, sums.y_scale.exponent, eps);
        const Real along_x = a.is_eps ? 0 : sums.xy / sums.xx;
        const Real factor = row.read_one(2) * scale.mantissa / (a.mantissa * b.mantissa);
        const int exponent = scale.exponent - a.exponent - b.exponent - sums.x_scale.exponent;
        row.write([&](Real x, Real y, Real) {
            const Real across = fma(-along_x, x * sums.x_scale.factor, y * sums.y_scale.factor);
            return ldexp(across * factor, exponent);
        });
    }
};
