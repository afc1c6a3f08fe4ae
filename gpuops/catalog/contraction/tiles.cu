// A kernel on the GEMM core of tiles.cuh. tiles.py fills in the fields.
$includes

using T = $T;
using Real = $Real;
using Out = $Out;
using Index = $Index;
constexpr int SIDE = $side;  // of the square of results that a block computes
constexpr int ROWS = $rows, COLUMNS = $columns;  // of those that a thread keeps in registers
constexpr int THREADS = (SIDE / ROWS) * (SIDE / COLUMNS);

// 512 threads on a multiprocessor leave each 128 registers.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS) $name

#include "tiles.cuh"
$preamble
