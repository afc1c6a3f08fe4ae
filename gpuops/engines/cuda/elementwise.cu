// The kernels of one elementwise operator for one dtype. elementwise.py fills in the fields.
$includes
#include "$header"
#include "scalar.cuh"
$preamble

__device__ __forceinline__ auto formula($scalars) {
    using T [[maybe_unused]] = $T;
    using Out [[maybe_unused]] = $Out;
    return $expression;
}

#define KERNEL(name, bounds, ...)                                                               \
    extern "C" __global__ void __launch_bounds__ bounds                                         \
    name($parameters, $Index width, const __grid_constant__ gpuops::Walk<$Index, $operands> walk) { \
        using Engine = __VA_ARGS__;                                                             \
        const auto function = [&](auto... values) { return formula(values...$constants); };     \
        Engine::run(walk, width, function, out, $inputs);                                       \
    }

$kernels
