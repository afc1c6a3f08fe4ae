// One of attention's kernels. kernels.py fills in the fields.
$includes

using T = $T;
using Real = $Real;
constexpr int THREADS = $threads;
constexpr int ROWS = $rows, COLUMNS = $columns;  // of the result, that a block computes
constexpr int STEP = $step;                      // the keys that it takes at a time

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS) $name
#define STATISTICS_KERNEL extern "C" __global__ void __launch_bounds__(THREADS) ${name}_statistics

#include "problem.cuh"
$preamble
