#pragma once

// Near 1, erfinvf takes an approximate logarithm, and keeps its bound only by the luck of one
// implementation's errors. A Newton step there leaves under two roundoffs on any.
__device__ inline float inverse_erf(float x) {
    const float estimate = erfinvf(x), size = fabsf(estimate);
    if (!(fabsf(x) > 0.99f && fabsf(x) < 1)) return estimate;
    const float excess = erfcf(size) - (1 - fabsf(x));
    return copysignf(fmaf(excess, 0.8862269f * __expf(size * size), size), x);
}

__device__ inline double inverse_erf(double x) { return erfinv(x); }
