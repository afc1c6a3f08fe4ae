// A kernel on the GEMM core of mma_tiles.cuh. mma_tiles.py fills in the fields.
#include "float8.cuh"
#include "mma.cuh"

// The factors' types only pick instructions, so CUDA's 16-bit headers, which are slow to compile,
// stay out. Elements move as bits, and the result's format is known only at run time.
using Left = $Left;
using Right = $Right;
using T = $T;
using Real = float;
using Out = void;
using Index = $Index;

constexpr int HEIGHT = $height, WIDTH = $width;  // of the results that a block computes
constexpr int WARP_SIDE = $warp_side;  // of the square of them that a warp keeps in registers
constexpr int SLAB_CHUNKS = $slab_chunks, STAGES = $stages;
constexpr int THREADS = 32 * (HEIGHT / WARP_SIDE) * (WIDTH / WARP_SIDE);

// The axis along which a factor is dense. With `either`, its Layout tells.
enum class Major { k, mn, either };
constexpr Major LEFT_MAJOR = Major::$left_major, RIGHT_MAJOR = Major::$right_major;

// A warp with 64 x 64 results needs all 255 registers. A smaller one gets 128.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, WARP_SIDE < 64 ? 512 / THREADS : 1) $name

#include "mma_tiles.cuh"
$preamble
