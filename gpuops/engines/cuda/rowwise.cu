// Runs a body on each row of some tensors. rowwise.py fills in the fields.
$includes
#include "walk.cuh"

using T = $T;
using Real = $Real;
using Out = $Out;
using Index = $Index;
constexpr int INPUTS = $inputs, STAGED = $staged;  // the first STAGED go through shared memory
constexpr bool IS_NESTED = $is_nested;             // whether a row spans axes that do not merge
constexpr bool SPLITS_OUTER_ROWS = $splits_outer;  // which is rare, and would cost the others registers

#include "rowwise.cuh"
$preamble

extern "C" __global__ void __launch_bounds__($threads, $blocks)
$name(Out* out, const T* first, const T* second, const T* third, Real* partials, const $Body body,
      const __grid_constant__ RowLayout layout) {
    const int teams = layout.is_outer ? blockDim.x : blockDim.y;
    const int team = layout.is_outer ? threadIdx.x : threadIdx.y;
    // A grid-stride loop. All of a block's teams make every trip, since a body holds barriers.
    for (long long row = blockIdx.x * teams; row < layout.rows.count; row += gridDim.x * teams) {
        Row own(layout, row + team, out, partials, {first, second, third});
        body(own);
    }
}
