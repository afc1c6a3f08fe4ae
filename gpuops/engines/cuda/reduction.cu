// One reduction's kernels. reduction.py fills in the fields.
$includes

using T = $T;
using Real = $Real;  // what it computes in
using Out = $Out;
using Index = $Index;
constexpr int ROW_THREADS = $row_threads, COLUMN_THREADS = $column_threads;

$preamble

using Op = $Op;
static_assert(sizeof(Op::State) <= $state_bytes, "the Reducer declares too few state_bytes");

#include "reduction.cuh"

#define KERNEL(name, threads, reduce)                                                        \
    extern "C" __global__ void __launch_bounds__(threads)                                    \
    name(Out* out, StateWord* states, const T* x, const StateWord* partials, $parameters     \
         const __grid_constant__ Stage stage, const __grid_constant__ Jobs jobs,             \
         const __grid_constant__ Terms terms) {                                              \
        reduce(Op{$arguments}, {out, states}, {x, partials}, stage, jobs, terms);            \
    }

KERNEL($name, ROW_THREADS, reduce_rows)
KERNEL($columns_name, COLUMN_THREADS, reduce_columns)
