// Sums a tensor over some axes, always in the same order. summation.py fills in the fields.
// A team of threads shares each sum, and blockIdx.y picks one slice of a long one.
$includes
#include "walk.cuh"

using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads;

extern "C" __global__ void __launch_bounds__(THREADS)
$name($Out* out, const Real* terms, bool team_is_x,
      const __grid_constant__ gpuops::Walk<Index, 2> kept,
      const __grid_constant__ gpuops::Walk<Index, 1> summed) {
    const int team = team_is_x ? blockDim.x : blockDim.y;
    const int member = team_is_x ? threadIdx.x : threadIdx.y;
    const Index item = Index(blockIdx.x) * (THREADS / team) + (team_is_x ? threadIdx.y : threadIdx.x);
    const bool is_used = item < kept.count;
    const auto place = kept.locate(is_used ? item : 0);

    Real sum = 0;
    for (long long i = blockIdx.y * team + member; is_used && i < summed.count; i += gridDim.y * team) {
        sum += terms[place.offsets[1] + summed.locate(i).offsets[0]];
    }

    __shared__ Real partial[THREADS];
    const int own = threadIdx.y * blockDim.x + threadIdx.x, spacing = team_is_x ? 1 : blockDim.x;
    for (int half = team / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half) partial[own] = sum;
        __syncthreads();
        if (member < half) sum += partial[own + half * spacing];
    }
    if (is_used && member == 0) out[Index(blockIdx.y) * kept.count + place.offsets[0]] = $Out(sum);
}
