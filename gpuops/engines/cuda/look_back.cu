// The cumulative sums of long rows or columns, in one pass. scan.py fills in the fields.
$includes

using T = $T;
using Real = $Real;
using Out = $Out;
using Index = $Index;
constexpr int THREADS = $threads;
constexpr int PACK_LANES = $lanes, PACKS = $packs;  // a thread's share of a tile

#include "$header"

extern "C" __global__ void __launch_bounds__(THREADS)
$name(Out* out, Node* nodes, const T* x, Real sign_bit, const __grid_constant__ Axis axis,
      const __grid_constant__ Jobs jobs) {
    scan_tile(out, nodes, x, sign_bit, axis, jobs);
}
