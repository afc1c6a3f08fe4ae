// Cumulative sums along one axis. scan.py fills in the fields.
$includes

using T = $T;
using Real = $Real;
using Out = $Out;
using Index = $Index;
constexpr int THREADS = $threads;

#include "scan.cuh"

#define KERNEL(name, scan)                                                                    \
    extern "C" __global__ void __launch_bounds__(THREADS)                                     \
    name(Out* out, const T* x, Real sign_bit, const __grid_constant__ Axis axis,              \
         const __grid_constant__ Jobs jobs) {                                                 \
        const Index job = Index(blockIdx.x) * blockDim.y + threadIdx.y;                       \
        if (job >= jobs.count) return;                                                        \
        const auto place = jobs.locate(job);                                                  \
        Line{out + place.offsets[TARGET], x + place.offsets[SOURCE], sign_bit, axis}.scan();  \
    }

KERNEL($name, scan_row)
KERNEL($columns_name, scan_columns)
