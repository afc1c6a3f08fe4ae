// Activations, and y times their derivatives. An infinite x gives the limit.
#pragma once

#include "precision.cuh"

template <class T>
__device__ T sigmoid(T x) {
    const T e = exp(-fabs(x));
    return (x < 0 ? e : 1) / (1 + e);
}

template <class T>
__device__ T sigmoid_slope(T x) {
    const T e = exp(-fabs(x));
    return e / ((1 + e) * (1 + e));
}

template <class T>
__device__ T softplus(T x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

template <class T>
__device__ T capped_size(T x) {
    return minimum(fabs(x), Decay<T>::LIMIT);
}

// y * sigmoid(t), given the sign of t and exp(-|t|).
template <class T>
__device__ T gated(T y, bool is_negative, Decay<T> decay) {
    const T denominator = 1 + decay.times(1);
    return (is_negative ? decay.times(1, y) : y) / denominator;
}

template <class T>
__device__ T softplus_grad(T x, T y) {
    return gated(y, x < 0, Decay<T>(capped_size(x)));
}

template <class T>
__device__ T silu(T x) {
    return softplus_grad(x, x < 0 ? -capped_size(x) : x);
}

template <class T>
__device__ T silu_grad(T x, T y) {
    const T size = capped_size(x);
    const Decay<T> decay(size);
    const T e = decay.times(1), sum = 1 + e;
    const T slope = (x < 0 ? sum - size : fma(size, e, sum)) / (sum * sum);
    return x < 0 ? decay.times(slope, y) : slope * y;
}

// The standard normal distribution at |x|. Its density and its tail are multiples of `decay`.
template <class T>
struct Normal {
    static constexpr T DENSITY = 0.3989422804014327;
    static constexpr T LIMIT = Decay<T>::SINGLE ? 20.25 : 62.75;  // keeps x^2 / 2 in Decay's range

    T size;
    Decay<T> decay;

    __device__ explicit Normal(T x)
        : size(minimum(fabs(x), LIMIT)), decay(Twofold<T>{size} * Twofold<T>{size / 2}) {}

    __device__ T tail() const { return erfcx(size * T(0.7071067811865476)) / 2; }
};

template <class T>
__device__ T gelu(T x) {
    const Normal<T> normal(x);
    const T tail = normal.tail();
    return x < 0 ? normal.decay.times(tail, -normal.size) : x * (1 - normal.decay.times(tail));
}

template <class T>
__device__ T gelu_grad(T x, T y) {
    const Normal<T> normal(x);
    const T slope = fma(-normal.size, Normal<T>::DENSITY, normal.tail());
    return x < 0 ? normal.decay.times(slope, y) : (1 - normal.decay.times(slope)) * y;
}

template <class T>
__device__ T gelu_curvature(T x) {
    const Normal<T> normal(x);
    return normal.decay.times(Normal<T>::DENSITY, fma(-normal.size, normal.size, T(2)));
}

// (1 + tanh(t / 2)) / 2 is sigmoid(t), which does not cancel. Here t = x (LINEAR + CUBIC x^2).
template <class T>
struct TanhGate {
    static constexpr double LINEAR = 1.5957691216057308, CUBIC = 0.07135481627260025;
    static constexpr T LIMIT = Decay<T>::SINGLE ? 13.5 : 29.5;  // keeps t in Decay's range

    T size;
    Twofold<T> t;

    __device__ explicit TanhGate(T x) : size(minimum(fabs(x), LIMIT)) {
        const auto linear = Twofold<T>::constant(LINEAR, -9.96930880911092e-17);
        const auto cubic = Twofold<T>::constant(CUBIC, -6.175149918155315e-19);
        const Twofold<T> exact{size};
        t = exact * (linear + cubic * (exact * exact));
    }
};

template <class T>
__device__ T gelu_tanh(T x) {
    const TanhGate<T> gate(x);
    return gated(x < 0 ? -gate.size : x, x < 0, Decay<T>(gate.t));
}

template <class T>
__device__ T gelu_tanh_slope(T x) {
    using Gate = TanhGate<T>;
    const Gate gate(x);
    const T rate = fma(T(3 * Gate::CUBIC), gate.size * gate.size, T(Gate::LINEAR));
    return sigmoid(copysign(gate.t.high, x)) + copysign(gate.size, x) * rate * sigmoid_slope(gate.t.high);
}

template <class T>
__device__ T hardsigmoid(T x) {
    return clip<T>(x + 3, 0, 6) / 6;
}

template <class T>
__device__ T hardswish(T x) {
    return maximum<T>(x, -3) * hardsigmoid(x);
}

template <class T>
__device__ T hardswish_grad(T x, T y) {
    return (x < -3 ? 0 : x > 3 ? 1 : fma(T(2), x, T(3)) / 6) * y;
}

// The derivative of clip: 1 strictly between the bounds, else 0.
template <class T>
__device__ T between(T x, T low, T high) {
    return isnan(x) ? x : T(low < x && x < high);
}

// x (27 + x^2) / (27 + 9 x^2), in a form that an overflow of x^2 does no harm to.
template <class T>
__device__ T fast_tanh(T x) {
    return x * ((1 + 24 / fma(x, x, T(3))) / 9);
}

template <class T>
__device__ T fast_tanh_grad(T x, T y) {
    const T size = minimum<T>(fabs(x), 1 << 30);  // from here on the ratio rounds to -1
    const T ratio = fma(-size, size, T(9)) / fma(size, size, T(3));
    return ratio * ratio / 9 * y;
}

template <class T>
__device__ T fast_tanh_curvature(T x) {
    const T inverse = 1 / fma(x, x, T(3));
    return 16 * (x * inverse) * inverse * fma(T(-12), inverse, T(1)) / 3;
}
