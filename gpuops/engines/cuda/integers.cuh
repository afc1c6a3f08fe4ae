// Reads indices, positions and labels. They are few, so a branch costs less than a kernel for each dtype.
#pragma once

#include "scalar.cuh"

struct IntegerType {
    int bytes;  // negative for a signed type

    // A uint64 past the range saturates, so that it cannot pass for a negative number.
    __device__ long long read(const void* data, long long offset) const {
        const auto as = [&](auto type) { return static_cast<const decltype(type)*>(data)[offset]; };
        switch (bytes) {
            case -8: return as(0ll);
            case -4: return as(0);
            case -2: return as(short());
            case -1: return as((signed char)0);
            case 1: return as((unsigned char)0);
            case 2: return as((unsigned short)0);
            case 4: return as(0u);
            default: return min(as(0ull), (unsigned long long)highest<long long>);
        }
    }
};
