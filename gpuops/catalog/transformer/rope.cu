// Rotary position embeddings. rope.py fills in the fields.
//
// An angle in float32 is off by 0.004 at position 100,000. So a frequency is kept as a fraction of
// a turn in 64 bits, and its product with the position wraps at whole turns, exactly. Only the
// frequencies take doubles, once for each block: pairs of them, since one has just 53 bits.
$includes
#include "integers.cuh"
#include "pack.cuh"
#include "walk.cuh"
$preamble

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

__device__ unsigned long long fraction_of(double turns) { return __double2ll_rn((turns - rint(turns)) * 0x1p64); }

// ratio^pair radians, by repeated squaring.
__device__ unsigned long long frequency_of(Index pair, Twofold<double> ratio) {
    Twofold<double> turns = {0.15915494309189535, -9.839338337591243e-18};  // 1 / 2 pi
#pragma unroll 1
    for (; pair > 0; pair /= 2, ratio = ratio * ratio) {
        if (pair % 2) turns = turns * ratio;
    }
    return fraction_of(turns.high) + fraction_of(turns.low);
}

// A `direction` of -1 turns backwards, which is the gradient.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* out, const T* x, const void* positions, IntegerType type, Twofold<double> ratio, int direction,
      const RopeLayout layout, const __grid_constant__ gpuops::Walk<Index, 3> rows) {
    const int team = blockDim.x, thread = threadIdx.y * team + threadIdx.x;
    const Index block = Index(blockIdx.z) * gridDim.x + blockIdx.x;
    const Index first_pair = block % layout.pieces * (team * LANES);
    // A thread's pairs are neighbours where vectors move, and else a team apart.
    const auto pair_of = [&](int member, int lane) {
        return first_pair + (layout.has_vectors ? member * LANES + lane : lane * team + member);
    };

    __shared__ unsigned long long frequencies[THREADS];
    if (thread < team * LANES) frequencies[thread] = frequency_of(pair_of(thread % team, thread / team), ratio) * direction;
    __syncthreads();

    const Index own = pair_of(threadIdx.x, 0);
#pragma unroll 1
    for (int trip = 0; trip < TRIPS; ++trip) {
        const Index row = (block / layout.pieces * TRIPS + trip) * blockDim.y + threadIdx.y;
        if (row >= rows.count || own >= layout.pairs) return;
        const auto place = rows.locate(row);
        const unsigned long long position = type.read(positions, place.offsets[POSITIONS]);
        const auto rotate = [&](T& first, T& second, int lane) {
            const long long turn = position * frequencies[lane * team + threadIdx.x];
            const Real a = Real(first), b = Real(second);
            Real sine, cosine;
            sincospi(Real(turn) * Real(0x1p-63), &sine, &cosine);
            first = T(fma(a, cosine, -b * sine));
            second = T(fma(b, cosine, a * sine));
        };

        const T* source = x + place.offsets[X];
        T* target = out + place.offsets[OUT];
        if (layout.has_vectors) {
            Pack first, second;
            first.load(source + own);
            second.load(source + layout.pairs + own);
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) rotate(first.lanes[lane], second.lanes[lane], lane);
            first.store(target + own);
            second.store(target + layout.pairs + own);
        } else {
#pragma unroll 1
            for (Index lane = 0, pair = own; lane < LANES && pair < layout.pairs; ++lane, pair += team) {
                T first = source[pair * layout.x_stride], second = source[(layout.pairs + pair) * layout.x_stride];
                rotate(first, second, lane);
                target[pair * layout.out_stride] = first;
                target[(layout.pairs + pair) * layout.out_stride] = second;
            }
        }
    }
}
