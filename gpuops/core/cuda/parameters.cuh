// Has the compiler describe a kernel's parameters, as numbers in the initialiser of an array.
struct __half;
struct __nv_bfloat16;

namespace gpuops_parameters {

// NumPy's letter for the kind, with 'E' for bfloat16 and 'V' for anything that has no dtype.
template <class T, bool = __is_enum(T)> struct Kind { static constexpr int value = 'V', size = 0; };
template <class T> struct Kind<T, true> : Kind<__underlying_type(T)> {};

#define GPUOPS_KIND(T, letter, bytes) \
    template <> struct Kind<T, false> { static constexpr int value = letter, size = bytes; };
#define GPUOPS_INTEGER(T) \
    GPUOPS_KIND(signed T, 'i', sizeof(T)) GPUOPS_KIND(unsigned T, 'u', sizeof(T))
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

// From the lowest byte up: the kind, the size, whether it is const, whether it is a pointer.
template <class T> struct Element { static constexpr int code = Kind<T>::value | Kind<T>::size << 8; };
template <class T> struct Element<const T> { static constexpr int code = Element<T>::code | 1 << 16; };
template <class T> struct Element<volatile T> : Element<T> {};
template <class T> struct Element<const volatile T> : Element<const T> {};

template <class T> struct Target : Element<T> {};
template <class T, size_t N> struct Target<T[N]> : Target<T> {};

template <class T> struct Parameter : Element<T> {};
template <class T> struct Parameter<T*> { static constexpr int code = Target<T>::code | 1 << 24; };
template <class T> struct Parameter<T* __restrict__> : Parameter<T*> {};

template <int N> struct Codes { int values[N]; };

template <class... T> constexpr Codes<sizeof...(T) + 1> describe(void (*)(T...)) {
    return {{Parameter<T>::code..., -1}};
}

}  // namespace gpuops_parameters
