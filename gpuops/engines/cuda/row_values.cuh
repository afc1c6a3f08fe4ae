// The few numbers that a pass over a row gathers, and how they combine.
// It needs the types of rowwise.cu.
#pragma once

template <int Count>
struct Values {
    static constexpr int COUNT = Count;
    Real at[Count];

    __device__ Real operator[](int k) const { return at[k]; }

    template <class Operation>
    __device__ Values combined(Values other, Operation operation) const {
#pragma unroll
        for (int k = 0; k < Count; ++k) other.at[k] = operation(at[k], other[k]);
        return other;
    }
};

// A balanced tree over those of `Lanes` lanes from `First` on that are below `count`.
template <int First, int Lanes, class OfLane, class Combine>
__device__ auto combine_over_pack(int count, OfLane of_lane, Combine combine) {
    if constexpr (Lanes == 1) {
        return of_lane(First);
    } else {
        constexpr int HALF = Lanes / 2;
        auto found = combine_over_pack<First, HALF>(count, of_lane, combine);
        const auto both = combine(found, combine_over_pack<First + HALF, HALF>(count, of_lane, combine));
        if (First + HALF < count) found = both;
        return found;
    }
}

// As gpuops::combine_over_team, for the team that shares threadIdx.x. Its members are mostly in
// different warps, so it goes through `shared`, which has room for each thread's `State` of Reals.
template <class State, class Combine>
__device__ State combine_over_outer_team(State own, Combine combine, Real* shared) {
    constexpr int COUNT = sizeof(State) / sizeof(Real);
    const auto parts = [](State& state) { return reinterpret_cast<Real*>(&state); };
    const auto place = [&](int k, int member) -> Real& {
        return shared[(k * blockDim.y + member) * blockDim.x + threadIdx.x];
    };
    const auto of_member = [&](int member) {
        State state;
#pragma unroll
        for (int k = 0; k < COUNT; ++k) parts(state)[k] = place(k, member);
        return state;
    };
#pragma unroll 1
    for (unsigned active = blockDim.y; active > 0; active /= 2) {
        if (threadIdx.y < active) {
            if (active < blockDim.y) own = combine(own, of_member(threadIdx.y + active));
#pragma unroll
            for (int k = 0; k < COUNT; ++k) place(k, threadIdx.y) = parts(own)[k];
        }
        __syncthreads();
    }
    own = of_member(0);
    __syncthreads();  // the next call writes there again
    return own;
}

// Kahan summation: a thread's share of a row costs two roundoffs, however long it is.
struct Total {
    Real value = 0, excess = 0;

    static __device__ Real combine(Real a, Real b) { return a + b; }

    __device__ void take(Real term) {
        const Real wanted = term - excess, next = value + wanted;
        excess = isfinite(next) ? (next - value) - wanted : 0;  // an infinite sum stays one
        value = next;
    }

    // Knuth's TwoSum keeps what each addition loses, so any tree of them costs the one last rounding.
    __device__ Total merged(Total other) const {
        const Real sum = value + other.value, part = sum - value;
        const Real lost = (value - (sum - part)) + (other.value - part);
        return {sum, isfinite(lost) ? excess + other.excess - lost : 0};
    }

    __device__ Real rounded() const { return value - excess; }
};

// It ignores NaN.
struct Largest {
    Real value = __int_as_float(0xff800000);  // -inf

    static __device__ Real combine(Real a, Real b) { return fmax(a, b); }

    __device__ void take(Real term) { value = fmax(value, term); }

    __device__ Largest merged(Largest other) const { return {fmax(value, other.value)}; }

    __device__ Real rounded() const { return value; }
};

// The factor 2^-exponent that brings a magnitude near 1. Multiplying by it is exact.
struct Scale {
    static constexpr int REACH = sizeof(Real) == 4 ? 126 : 1022;  // keeps the factor normal
    int exponent = 0;
    Real factor = 1;

    static __device__ Scale of(Real magnitude) {
        int exponent = 0;
        if (isfinite(magnitude)) frexp(magnitude, &exponent);
        exponent = max(-REACH, min(exponent, REACH));
        if constexpr (sizeof(Real) == 4) return {exponent, __int_as_float(REACH + 1 - exponent << 23)};
        else return {exponent, Real(__hiloint2double(REACH + 1 - exponent << 20, 0))};
    }
};
