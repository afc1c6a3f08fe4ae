// Rounds a float's bits to tf32, to nearest even: `mma` itself would cut them. Unlike `cvt.rna.tf32`
// it makes no new zero or infinity, which could turn a product into NaN.
#pragma once

__device__ inline unsigned rounded_to_tf32(unsigned bits) {
    constexpr unsigned UNIT = 1 << 13, INFINITE = 0x7F800000, QUIET = 0x00400000;
    const unsigned size = bits & 0x7FFFFFFF;
    if (size == 0 || size >= INFINITE) return size > INFINITE ? bits | QUIET : bits;
    const unsigned nearest = (size + UNIT / 2 - 1 + size / UNIT % 2) / UNIT * UNIT;
    return (bits ^ size) | min(max(nearest, UNIT), INFINITE - UNIT);
}
