#include <algorithm>
#include <array>
#include <assert.h>
#include <cassert>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <float.h>
#include <limits.h>
#include <limits>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>
#include <utility>

using namespace std;

struct Padded { char c; double d; };
static_assert(offsetof(Padded, d) == 8 && sizeof(std::uintptr_t) == 8 && sizeof(uint16_t) == 2);
static_assert(is_same_v<decay_t<const int&>, int32_t> && !is_same<int, uint>::value);
static_assert(is_same_v<common_type_t<short, float>, float> && is_same_v<make_unsigned_t<long>, size_t>);
static_assert(is_integral_v<const char> && !is_integral_v<half> && is_floating_point_v<double>);
static_assert(is_signed_v<float> && is_signed_v<int8_t> && is_unsigned_v<bool> && !is_signed_v<half>);
static_assert(is_pointer_v<int* const> && is_convertible_v<int, float> && !is_convertible_v<int*, int>);
static_assert(is_same_v<decltype(std::sqrt(2)), double> && is_same_v<decltype(std::exp(1.f)), float>);
static_assert(is_same_v<decltype(std::pow(1.f, 2.)), double> && CUDA_VERSION >= 12000);
static_assert(numeric_limits<float>::infinity() == INFINITY && HUGE_VAL > DBL_MAX);

__global__ void float_constants(double* out) {
    using F = std::numeric_limits<float>;
    using D = std::numeric_limits<double>;
    const double values[] = {
        FLT_MAX, FLT_MIN, FLT_EPSILON, DBL_MAX, DBL_MIN, DBL_EPSILON,
        F::max(), F::min(), F::epsilon(), D::max(), D::min(), D::epsilon(),
        F::lowest(), F::denorm_min(), D::denorm_min(), -INFINITY, D::infinity(),
        NAN, F::quiet_NaN(), D::quiet_NaN(), M_PI, M_E, M_LN2, M_SQRT1_2, M_2_SQRTPI,
    };
    std::memcpy(out, values, sizeof(values));
}

template <class T> __device__ void put_range(int64_t*& out, T low, T high) {
    *out++ = low, *out++ = high;
    *out++ = std::numeric_limits<T>::min(), *out++ = std::numeric_limits<T>::max();
}

__global__ void integer_ranges(int64_t* out) {
    put_range<int8_t>(out, SCHAR_MIN, INT8_MAX);
    put_range<uint8_t>(out, 0, UINT8_MAX);
    put_range<int16_t>(out, INT16_MIN, SHRT_MAX);
    put_range<uint16_t>(out, 0, USHRT_MAX);
    put_range(out, INT_MIN, INT32_MAX);
    put_range(out, 0u, UINT32_MAX);
    put_range(out, INT64_MIN, LLONG_MAX);
}

__global__ void functions(const float* x, double* out, int n) {
    float a = x[0], b = x[1];
    std::swap(a, b);
    const std::array<double, 14> values = {
        std::min(a, b), std::max({a, b, 1.f}), std::clamp(a, -1.f, 1.f), min(a, b), double(max(n, 9)),
        std::abs(b), std::sqrt(n), sqrt(n), std::pow(a, 2), pow(2, n), std::fmax(a, 7),
        double(std::isnan(a) + 2 * std::signbit(b)), std::floor(b),
        double(std::min(size_t(n), UINT64_C(3))),
    };
    for (double each : values) *out++ = each;
}
