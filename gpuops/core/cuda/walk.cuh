// Finds an item's place in each of several strided tensors. The host's half is in walk.py.
#pragma once

namespace gpuops {

constexpr int MAX_RANK = 8;

template <class Index, int Operands>
struct Place {
    Index offsets[Operands];  // in elements
    Index column;             // the coordinate in the fastest dimension
};

template <class Index, int Operands>
struct Walk {
    struct Dimension {
        Index extent, multiplier, shift;
        Index strides[Operands];

        __device__ Index quotient(Index n) const {
            if constexpr (sizeof(Index) == 4) {
                // n is below 2^31, so the sum does not overflow.
                return (unsigned(n) + __umulhi(n, multiplier)) >> shift;
            } else {
                return (unsigned long long)n / (unsigned long long)extent;
            }
        }
    };

    Index count, rank;
    Dimension dimensions[MAX_RANK];  // the fastest first

    __device__ Place<Index, Operands> locate(Index item) const {
        Place<Index, Operands> place = {};
#pragma unroll 1
        for (int d = 0; d < rank; ++d) {
            const Dimension& dimension = dimensions[d];
            const Index rest = d + 1 < rank ? dimension.quotient(item) : 0;
            const Index coordinate = item - rest * dimension.extent;
#pragma unroll
            for (int k = 0; k < Operands; ++k) place.offsets[k] += coordinate * dimension.strides[k];
            if (d == 0) place.column = coordinate;
            item = rest;
        }
        return place;
    }
};

}  // namespace gpuops
