// Has the compiler describe a kernel's parameters, as numbers in the initialiser of an array.
// Template parameters have reserved names, since users pass options such as -DN=4.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8x2_e4m3;
struct __nv_fp8x2_e5m2;
struct __nv_fp8x4_e4m3;
struct __nv_fp8x4_e5m2;

namespace gpuops_parameters {

// NumPy's letter for the kind, with 'E' for bfloat16, the exponent's bits for float8, and 'V' for
// anything that has no dtype.
template <class _Tp, bool = __is_enum(_Tp), class = void> struct Kind { static constexpr int value = 'V', size = 0; };
template <class _Tp> struct Kind<_Tp, false, decltype(void(sizeof(typename _Tp::gpuops_stored_as)))>
    : Kind<typename _Tp::gpuops_stored_as> {};  // PyTorch's 16-bit types
template <class _Tp> struct Kind<_Tp, true> : Kind<__underlying_type(_Tp)> {};

#define GPUOPS_KIND(_Tp, letter, bytes) \
    template <> struct Kind<_Tp, false> { static constexpr int value = letter, size = bytes; };
#define GPUOPS_INTEGER(_Tp) \
    GPUOPS_KIND(signed _Tp, 'i', sizeof(_Tp)) GPUOPS_KIND(unsigned _Tp, 'u', sizeof(_Tp))
GPUOPS_INTEGER(char)
GPUOPS_INTEGER(short)
GPUOPS_INTEGER(int)
GPUOPS_INTEGER(long)
GPUOPS_INTEGER(long long)
GPUOPS_KIND(char, char(-1) < 0 ? 'i' : 'u', 1)
GPUOPS_KIND(bool, 'b', 1)
GPUOPS_KIND(float, 'f', 4)
GPUOPS_KIND(double, 'f', 8)
GPUOPS_KIND(::__half, 'f', 2)
GPUOPS_KIND(::__nv_bfloat16, 'E', 2)
GPUOPS_KIND(::__nv_fp8_e4m3, '4', 1)
GPUOPS_KIND(::__nv_fp8_e5m2, '5', 1)

// From the lowest byte up: the kind, the size, whether it is const, whether it is a pointer.
template <class _Tp> struct Element { static constexpr int code = Kind<_Tp>::value | Kind<_Tp>::size << 8; };
template <class _Tp> struct Element<const _Tp> { static constexpr int code = Element<_Tp>::code | 1 << 16; };
template <class _Tp> struct Element<volatile _Tp> : Element<_Tp> {};
template <class _Tp> struct Element<const volatile _Tp> : Element<const _Tp> {};

template <class _Tp> struct Target : Element<_Tp> {};
template <class _Tp, size_t _Nm> struct Target<_Tp[_Nm]> : Target<_Tp> {};

template <class _Tp> struct Parameter : Element<_Tp> {};
template <class _Tp> struct Parameter<_Tp*> { static constexpr int code = Target<_Tp>::code | 1 << 24; };
template <class _Tp> struct Parameter<_Tp* __restrict__> : Parameter<_Tp*> {};

// The same for one lane of a vector that is pointed to, such as float4 or __half2.
template <class _Tp, class = void> struct Lane { static constexpr int code = 'V'; };
template <class _Tp> struct Lane<_Tp*, decltype(void(sizeof(_Tp::x)), void(sizeof(_Tp::y)))> : Element<decltype(_Tp::x)> {};
template <class _Tp> struct Lane<_Tp* __restrict__> : Lane<_Tp*> {};

#define GPUOPS_PACK(_Pack, _Tp) \
    template <> struct Lane<_Pack*> : Element<_Tp> {}; \
    template <> struct Lane<const _Pack*> : Element<_Tp> {};
GPUOPS_PACK(::__nv_fp8x2_e4m3, ::__nv_fp8_e4m3)
GPUOPS_PACK(::__nv_fp8x4_e4m3, ::__nv_fp8_e4m3)
GPUOPS_PACK(::__nv_fp8x2_e5m2, ::__nv_fp8_e5m2)
GPUOPS_PACK(::__nv_fp8x4_e5m2, ::__nv_fp8_e5m2)

template <int _Nm> struct Codes { int values[_Nm]; };

template <class... _Tp> constexpr Codes<2 * sizeof...(_Tp) + 1> describe(void (*)(_Tp...)) {
    return {{Parameter<_Tp>::code..., Lane<_Tp>::code..., -1}};
}

}  // namespace gpuops_parameters
