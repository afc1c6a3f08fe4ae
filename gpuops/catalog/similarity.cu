// cos_sim, or its gradient for x. similarity.py fills in the fields.
$includes
#include "walk.cuh"

using T = $T;
using Real = $Real;
using Out = $Out;
using Index = $Index;
constexpr int LANES = $lanes;
constexpr int THREADS = $threads;
constexpr bool IS_GRADIENT = $is_gradient;
// Between these, a sum of squares has not overflowed, and lost nothing that matters to underflow.
constexpr Real SAFE_LOW = $safe_low, SAFE_HIGH = 1 / SAFE_LOW;

#include "similarity.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
$name(Out* out, const T* xs, const T* ys, const T* douts, Index width, Index out_stride,
      Index x_stride, Index y_stride, Scaled scale, Scaled eps,
      const __grid_constant__ gpuops::Walk<Index, 4> rows) {
    const Index step = Index(gridDim.x) * blockDim.y;
    for (long long row = Index(blockIdx.x) * blockDim.y + threadIdx.y; row < rows.count; row += step) {
        const auto place = rows.locate(row);
        const Index* at = place.offsets;
        const Row x = {xs + at[1], x_stride}, y = {ys + at[2], y_stride};
        const Cosine cosine(x, y, width);
        if constexpr (IS_GRADIENT) {
            cosine.write_gradient(out + at[0], out_stride, x, y, width, Real(douts[at[3]]), scale, eps);
        } else if (threadIdx.x == 0) {
            out[at[0]] = Out(cosine.value(scale, eps));
        }
    }
}
