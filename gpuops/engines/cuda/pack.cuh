// Neighbouring elements that move in one vectorised access.
#pragma once

namespace gpuops {

// Going through these types keeps the compiler from splitting an access of small elements.
template <int Bytes> struct Word;
template <> struct Word<1> { using type = unsigned char; };
template <> struct Word<2> { using type = unsigned short; };
template <> struct Word<4> { using type = unsigned int; };
template <> struct Word<8> { using type = uint2; };
template <> struct Word<16> { using type = uint4; };

template <class T, int Lanes>
union Pack {
    using Whole = typename Word<sizeof(T) * Lanes>::type;

    Whole whole;
    T lanes[Lanes];

    __device__ Pack() {}

    __device__ void load(const T* source) {
        if constexpr (Lanes == 1) lanes[0] = *source;
        else whole = *reinterpret_cast<const Whole*>(source);
    }

    __device__ void load_first(const T* source) {
        whole = {};
        lanes[0] = *source;
    }

    __device__ void repeat_first() {
#pragma unroll
        for (int lane = 1; lane < Lanes; ++lane) lanes[lane] = lanes[0];
    }

    __device__ void store(T* target) const {
        if constexpr (Lanes == 1) *target = lanes[0];
        else *reinterpret_cast<Whole*>(target) = whole;
    }
};

}  // namespace gpuops
