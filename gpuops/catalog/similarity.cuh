// The cosine between two rows. blockDim.x threads share a row: part of a warp, or the whole block.
// It needs the types and constants of similarity.cu.
#pragma once

#include "pack.cuh"

constexpr int WARP = 32;

// mantissa * 2^exponent, which cannot overflow on the way to the result.
struct Scaled {
    Real mantissa;
    int exponent;
};

struct Sums {
    Real xy = 0, xx = 0, yy = 0;

    __device__ void add(Real x, Real y) {
        xy = fma(x, y, xy);
        xx = fma(x, x, xx);
        yy = fma(y, y, yy);
    }
};

struct Row {
    const T* data;
    Index stride;

    __device__ Real operator[](Index i) const { return Real(data[i * stride]); }
};

// Combines each value over a row's threads. All get the same bits, so they go on to branch alike.
template <int Count, class Combine>
__device__ void combine_over_row(Real (&values)[Count], Combine combine) {
    const int group = min(int(blockDim.x), WARP);
    const int first_lane = threadIdx.y * blockDim.x % WARP;
    const unsigned members = 0xffffffffu >> (WARP - group) << first_lane;
    for (int step = group / 2; step > 0; step /= 2) {
#pragma unroll
        for (Real& value : values) value = combine(value, __shfl_xor_sync(members, value, step));
    }
    if (blockDim.x <= WARP) return;

    __shared__ Real partial[Count][THREADS / WARP];
#pragma unroll
    for (int k = 0; k < Count; ++k) {
        if (threadIdx.x % WARP == 0) partial[k][threadIdx.x / WARP] = values[k];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Count; ++k) {
        values[k] = partial[k][0];
        for (int warp = 1; warp < THREADS / WARP; ++warp) {
            values[k] = combine(values[k], partial[k][warp]);
        }
    }
    __syncthreads();  // the next call writes `partial` again
}

__device__ Sums total(Sums own) {
    Real values[] = {own.xy, own.xx, own.yy};
    combine_over_row(values, [](Real a, Real b) { return a + b; });
    return {values[0], values[1], values[2]};
}

__device__ Sums plain_sums(Row x, Row y, Index width) {
    Sums sums;
    const Index vectors = LANES == 1 ? 0 : width / LANES;
    for (Index v = threadIdx.x; v < vectors; v += blockDim.x) {
        gpuops::Pack<T, LANES> xs, ys;
        xs.load(x.data + v * LANES);
        ys.load(y.data + v * LANES);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) sums.add(Real(xs.lanes[lane]), Real(ys.lanes[lane]));
    }
    for (Index i = vectors * LANES + threadIdx.x; i < width; i += blockDim.x) sums.add(x[i], y[i]);
    return total(sums);
}

// The rare way: divides each row by a power of two near its largest element, which is exact.
__device__ Sums rescaled_sums(Row x, Row y, Index width, int& x_exponent, int& y_exponent) {
    Real largest[] = {0, 0};
#pragma unroll 1
    for (Index i = threadIdx.x; i < width; i += blockDim.x) {
        largest[0] = fmax(largest[0], fabs(x[i]));
        largest[1] = fmax(largest[1], fabs(y[i]));
    }
    combine_over_row(largest, [](Real a, Real b) { return fmax(a, b); });
    frexp(largest[0], &x_exponent);
    frexp(largest[1], &y_exponent);

    Sums sums;
#pragma unroll 1
    for (Index i = threadIdx.x; i < width; i += blockDim.x) {
        sums.add(ldexp(x[i], -x_exponent), ldexp(y[i], -y_exponent));
    }
    return total(sums);
}

// What to divide by for a row that was scaled by 2^-exponent: its norm, or else eps.
struct Divisor : Scaled {
    bool is_eps;

    __device__ Divisor(Real squares, int row_exponent, Scaled eps) : Scaled{sqrt(squares), 0} {
        is_eps = ldexp(mantissa, row_exponent - eps.exponent) < eps.mantissa;
        if (is_eps) mantissa = eps.mantissa, exponent = eps.exponent - row_exponent;
    }
};

// The sums are of x * 2^-x_exponent and y * 2^-y_exponent.
struct Cosine {
    Sums sums;
    int x_exponent = 0, y_exponent = 0;

    __device__ Cosine(Row x, Row y, Index width) : sums(plain_sums(x, y, width)) {
        const bool is_safe = sums.xx >= SAFE_LOW && sums.xx <= SAFE_HIGH &&
                             sums.yy >= SAFE_LOW && sums.yy <= SAFE_HIGH;
        if (!is_safe) sums = rescaled_sums(x, y, width, x_exponent, y_exponent);
    }

    __device__ Real value(Scaled scale, Scaled eps) const {
        const Divisor a(sums.xx, x_exponent, eps), b(sums.yy, y_exponent, eps);
        const Real mantissa = sums.xy / (a.mantissa * b.mantissa) * scale.mantissa;
        return ldexp(mantissa, scale.exponent - a.exponent - b.exponent);
    }

    // The gradient for x is the part of y that is not along x, over both norms.
    __device__ void write_gradient(Out* out, Index stride, Row x, Row y, Index width, Real dout,
                                   Scaled scale, Scaled eps) const {
        const Divisor a(sums.xx, x_exponent, eps), b(sums.yy, y_exponent, eps);
        const Real along_x = a.is_eps ? 0 : sums.xy / sums.xx;
        const Real factor = dout * scale.mantissa / (a.mantissa * b.mantissa);
        const int exponent = scale.exponent - a.exponent - b.exponent - x_exponent;
        for (Index i = threadIdx.x; i < width; i += blockDim.x) {
            const Real across = fma(-along_x, ldexp(x[i], -x_exponent), ldexp(y[i], -y_exponent));
            out[i * stride] = Out(ldexp(across * factor, exponent));
        }
    }
};
