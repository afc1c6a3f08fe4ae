// The parts of PyTorch's headers that kernels use.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <limits>
#include <type_traits>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_RESTRICT __restrict__
#define C10_UNUSED [[maybe_unused]]
#define C10_LIKELY(test) (test)
#define C10_UNLIKELY(test) (test)
#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(test) assert(test)
#ifndef CUDA_KERNEL_LOOP
#define CUDA_KERNEL_LOOP_TYPE(i, n, index_type)                                    \
    long long gpuops_index = (long long)blockIdx.x * blockDim.x + threadIdx.x;     \
    for (index_type i = gpuops_index; gpuops_index < (n);                          \
         gpuops_index += blockDim.x * gridDim.x, i = gpuops_index)
#define CUDA_KERNEL_LOOP(i, n) CUDA_KERNEL_LOOP_TYPE(i, n, int)
#endif

// As in PyTorch: two such values, or one and an integer, are combined in float and rounded back.
// With a float or a double, the result has that type.
#define GPUOPS_WITH_INTEGER(_Tp, op, _Int)                                  \
    inline _Tp operator op(_Tp a, _Int b) { return a op _Tp(float(b)); }    \
    inline _Tp operator op(_Int a, _Tp b) { return _Tp(float(a)) op b; }
#define GPUOPS_WITH_FLOAT(_Tp, op, _Real)                                   \
    inline _Real operator op(_Tp a, _Real b) { return _Real(float(a)) op b; } \
    inline _Real operator op(_Real a, _Tp b) { return a op _Real(float(b)); }
#define GPUOPS_ARITHMETIC(_Tp, op)                                                        \
    inline _Tp operator op(const _Tp& a, const _Tp& b) { return float(a) op float(b); }   \
    inline _Tp& operator op##=(_Tp& a, const _Tp& b) { return a = a op b; }               \
    inline float& operator op##=(float& a, const _Tp& b) { return a op##= float(b); }     \
    GPUOPS_WITH_FLOAT(_Tp, op, float)                                                     \
    GPUOPS_WITH_FLOAT(_Tp, op, double)                                                    \
    GPUOPS_WITH_INTEGER(_Tp, op, int)                                                     \
    GPUOPS_WITH_INTEGER(_Tp, op, long)                                                    \
    GPUOPS_WITH_INTEGER(_Tp, op, long long)

#define GPUOPS_SCALAR(_Tp, _Native, name)                                          \
    struct alignas(2) _Tp {                                                        \
        using gpuops_stored_as = _Native;                                          \
        struct from_bits_t {};                                                     \
        static constexpr from_bits_t from_bits() { return {}; }                    \
        unsigned short x;                                                          \
        _Tp() = default;                                                           \
        constexpr _Tp(unsigned short bits, from_bits_t) : x(bits) {}               \
        _Tp(float value) : x(__##name##_as_ushort(__float2##name(value))) {}       \
        _Tp(const _Native& value) : x(__##name##_as_ushort(value)) {}              \
        operator float() const { return __##name##2float(__ushort_as_##name(x)); } \
        GPUOPS_CONVERSION operator _Native() const { return __ushort_as_##name(x); } \
    };                                                                             \
    GPUOPS_ARITHMETIC(_Tp, +)                                                      \
    GPUOPS_ARITHMETIC(_Tp, -)                                                      \
    GPUOPS_ARITHMETIC(_Tp, *)                                                      \
    GPUOPS_ARITHMETIC(_Tp, /)                                                      \
    inline _Tp operator-(const _Tp& a) { return -float(a); }                       \
    inline _Tp __ldg(const _Tp* at) { return ::__ldg(reinterpret_cast<const _Native*>(at)); }

namespace c10 {
#define GPUOPS_CONVERSION
GPUOPS_SCALAR(Half, __half, half)
#undef GPUOPS_CONVERSION
#define GPUOPS_CONVERSION explicit
GPUOPS_SCALAR(BFloat16, __nv_bfloat16, bfloat16)

// PyTorch builds extensions with __half's own operators off. Here they are on, and would tie.
#define GPUOPS_COMPARISON(op)                                                                   \
    inline bool operator op(const Half& a, const Half& b) { return float(a) op float(b); }      \
    template <class _Tp, class = std::enable_if_t<std::is_integral<_Tp>::value>>                \
    inline bool operator op(const Half& a, _Tp b) { return float(a) op b; }                     \
    template <class _Tp, class = std::enable_if_t<std::is_integral<_Tp>::value>>                \
    inline bool operator op(_Tp a, const Half& b) { return a op float(b); }                     \
    inline bool operator op(const Half& a, float b) { return float(a) op b; }                   \
    inline bool operator op(float a, const Half& b) { return a op float(b); }                   \
    inline bool operator op(const Half& a, double b) { return float(a) op b; }                  \
    inline bool operator op(double a, const Half& b) { return a op float(b); }
GPUOPS_COMPARISON(==)
GPUOPS_COMPARISON(!=)
GPUOPS_COMPARISON(<)
GPUOPS_COMPARISON(>)
GPUOPS_COMPARISON(<=)
GPUOPS_COMPARISON(>=)
}  // namespace c10

namespace at {
using namespace c10;

template <class _Tp> struct OpMathType { using type = _Tp; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class _Tp> using opmath_type = typename OpMathType<_Tp>::type;

template <class _Tp, bool is_cuda> struct AccumulateType {
    using type = std::conditional_t<std::is_integral<_Tp>::value, long long, opmath_type<_Tp>>;
};
template <> struct AccumulateType<float, false> { using type = double; };
template <bool is_cuda> struct AccumulateType<bool, is_cuda> { using type = bool; };
template <class _Tp, bool is_cuda> using acc_type = typename AccumulateType<_Tp, is_cuda>::type;

namespace native {}
}  // namespace at

namespace torch {
using namespace at;
}

#define GPUOPS_LIMITS(_Tp, precision, least, most, step, infinite, nan)                   \
    template <> struct numeric_limits<_Tp> : gpuops_float_limits<_Tp> {                   \
        static constexpr int digits = precision;                                          \
        static constexpr _Tp min() { return {least, _Tp::from_bits()}; }                  \
        static constexpr _Tp max() { return {most, _Tp::from_bits()}; }                   \
        static constexpr _Tp lowest() { return {0x8000 | most, _Tp::from_bits()}; }       \
        static constexpr _Tp epsilon() { return {step, _Tp::from_bits()}; }               \
        static constexpr _Tp denorm_min() { return {1, _Tp::from_bits()}; }               \
        static constexpr _Tp infinity() { return {infinite, _Tp::from_bits()}; }          \
        static constexpr _Tp quiet_NaN() { return {nan, _Tp::from_bits()}; }              \
    };
namespace std {
GPUOPS_LIMITS(c10::Half, 11, 0x0400, 0x7bff, 0x1400, 0x7c00, 0x7e00)
GPUOPS_LIMITS(c10::BFloat16, 8, 0x0080, 0x7f7f, 0x3c00, 0x7f80, 0x7fc0)
}  // namespace std

inline float gpuAtomicAdd(float* at, float value) { return atomicAdd(at, value); }
inline double gpuAtomicAdd(double* at, double value) { return atomicAdd(at, value); }
inline int gpuAtomicAdd(int* at, int value) { return atomicAdd(at, value); }
inline c10::Half gpuAtomicAdd(c10::Half* at, c10::Half value) {
    return atomicAdd(reinterpret_cast<__half*>(at), __half(value));
}
inline c10::BFloat16 gpuAtomicAdd(c10::BFloat16* at, c10::BFloat16 value) {
    return atomicAdd(reinterpret_cast<__nv_bfloat16*>(at), __ushort_as_bfloat16(value.x));
}
inline c10::Half atomicAdd(c10::Half* at, c10::Half value) { return gpuAtomicAdd(at, value); }
inline c10::BFloat16 atomicAdd(c10::BFloat16* at, c10::BFloat16 value) {
    return gpuAtomicAdd(at, value);
}
