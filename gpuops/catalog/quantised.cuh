// Scales and all arithmetic are float32, whatever the dtypes.
#pragma once

#include "scalar.cuh"

__device__ inline float dequantize(int q, float scale, int zero_point) {
    return float(q - zero_point) * scale;
}

template <class Out>
__device__ Out quantize(float value, float scale, int zero_point) {
    const float steps = rintf(value / scale);
    const float q = (isnan(steps) ? 0 : steps) + zero_point;
    return Out(fminf(fmaxf(q, lowest<Out>), highest<Out>));
}
