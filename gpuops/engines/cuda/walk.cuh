// Finds an item's place in each of several strided tensors. The host's half is in core/walk.py.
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

        __device__ void advance(Place<Index, Operands>& place, Index steps) const {
#pragma unroll
            for (int k = 0; k < Operands; ++k) place.offsets[k] += steps * strides[k];
        }
    };

    Index count, rank;
    Dimension dimensions[MAX_RANK];  // the fastest first

    __device__ Place<Index, Operands> locate(Index item) const {
        Place<Index, Operands> places[1];
        locate({item}, places);
        return places[0];
    }

    // Several items share one pass over the dimensions, and so the cost of fetching them.
    template <int Count>
    __device__ void locate(const Index (&items)[Count], Place<Index, Operands> (&places)[Count]) const {
        Index rest[Count];
#pragma unroll
        for (int i = 0; i < Count; ++i) places[i] = {{}, rest[i] = items[i]};
#pragma unroll 1
        for (int d = 0; d + 1 < rank; ++d) {
#pragma unroll
            for (int i = 0; i < Count; ++i) {
                const Index quotient = dimensions[d].quotient(rest[i]);
                const Index coordinate = rest[i] - quotient * dimensions[d].extent;
                dimensions[d].advance(places[i], coordinate);
                if (d == 0) places[i].column = coordinate;
                rest[i] = quotient;
            }
        }
#pragma unroll
        for (int i = 0; i < Count; ++i) dimensions[rank - 1].advance(places[i], rest[i]);
    }
};

}  // namespace gpuops
