// Rotary position embeddings. rope.py fills in the fields.
//
// An angle in float32 is off by 0.004 at position 100,000. So a frequency is kept as a fraction of
// a turn in 64 bits, and its product with the position wraps at whole turns, exactly. Only the
// frequencies take doubles, once for each block.
$includes
#include "integers.cuh"
#include "pack.cuh"
#include "walk.cuh"

using T = $T;
using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads, TRIPS = $trips;  // a team takes a row on each trip
constexpr int LANES = 16 / sizeof(T);
using Pack = gpuops::Pack<T, LANES>;

enum Operand { OUT, X, POSITIONS };

struct RopeLayout {
    Index pairs, out_stride, x_stride, has_vectors;
    Index pieces;  // the blocks that share a row
};

// Pair i turns by 2^(i exponent) radians for each position, or backwards if `direction` is -1.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* out, const T* x, const void* positions, IntegerType type, double exponent, int direction,
      const RopeLayout layout, const __grid_constant__ gpuops::Walk<Index, 3> rows) {
    const int team = blockDim.x, thread = threadIdx.y * team + threadIdx.x;
    const Index block = Index(blockIdx.z) * gridDim.x + blockIdx.x;
    const Index first_pair = block % layout.pieces * (team * LANES);
    // A thread's pairs are neighbours where vectors move, and else a team apart.
    const auto pair_of = [&](int member, int lane) {
        return first_pair + (layout.has_vectors ? member * LANES + lane : lane * team + member);
    };

    __shared__ unsigned long long frequencies[THREADS];
    if (thread < team * LANES) {
        const double turns = exp2(pair_of(thread % team, thread / team) * exponent) * 0.15915494309189535;
        frequencies[thread] = __double2ull_rn((turns - floor(turns)) * 0x1p64) * direction;
    }
    __syncthreads();

    const Index own = pair_of(threadIdx.x, 0);
#pragma unroll 1
    for (int trip = 0; trip < TRIPS; ++trip) {
        const Index row = (block / layout.pieces * TRIPS + trip) * blockDim.y + threadIdx.y;
        if (row >= rows.count || own >= layout.pairs) return;
        const auto place = rows.locate(row);
        const unsigned long long position = type.read(positions, place.offsets[POSITIONS]);
        const auto for_each_element = [&](auto visit) {
#pragma unroll
            for (int n = 0; n < 2 * LANES; ++n) {
                const Index pair = own + n / 2 * team;
                if (pair < layout.pairs) visit(n % 2, n / 2, n % 2 * layout.pairs + pair);
            }
        };

        Pack halves[2];
        const T* source = x + place.offsets[X];
        if (layout.has_vectors) {
            halves[0].load(source + own);
            halves[1].load(source + layout.pairs + own);
        } else {
            halves[0].whole = halves[1].whole = {};
            for_each_element([&](int half, int lane, Index column) { halves[half].lanes[lane] = source[column * layout.x_stride]; });
        }
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            const Real a = Real(halves[0].lanes[lane]), b = Real(halves[1].lanes[lane]);
            const long long turn = position * frequencies[lane * team + threadIdx.x];
            Real sine, cosine;
            sincospi(Real(turn) * Real(0x1p-63), &sine, &cosine);
            halves[0].lanes[lane] = T(fma(a, cosine, -b * sine));
            halves[1].lanes[lane] = T(fma(b, cosine, a * sine));
        }
        T* target = out + place.offsets[OUT];
        if (layout.has_vectors) {
            halves[0].store(target + own);
            halves[1].store(target + layout.pairs + own);
        } else {
            for_each_element([&](int half, int lane, Index column) { target[column * layout.out_stride] = halves[half].lanes[lane]; });
        }
    }
}
