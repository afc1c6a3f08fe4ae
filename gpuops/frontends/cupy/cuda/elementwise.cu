#include "views.cuh"
$includes
$typedefs
$preamble

extern "C" __global__ void $name($parameters) {
  $views
  $loop_prep;
#pragma unroll 1
  for (ptrdiff_t i = gpuops_cupy::first_index(); i < _ind.size(); i += gpuops_cupy::grid_size()) {
    _ind.set(i);
    $elements
    $operation;
  }
  $after_loop;
}
