// cross_entropy, its gradient and the check of its labels. cross_entropy.py fills in the fields.
//
// A team of threads reads its row once, with an online softmax. The label's own term stays out of
// the sum: it would round away the others, which are all that a confident row's loss consists of.
$includes
#include "integers.cuh"
#include "pack.cuh"
#include "team.cuh"
#include "walk.cuh"

using T = $T;
using Real = $Real;
using Index = $Index;
constexpr int THREADS = $threads, LANES = 16 / sizeof(T);
constexpr long long IGNORED = $ignored;
using Pack = gpuops::Pack<T, LANES>;

#define MINUS_INFINITY Real(__int_as_float(0xff800000))

enum Operand { LOGITS, LABELS, LOSSES, GRADIENT };  // for the gradient, LOSSES is dout
using Rows = gpuops::Walk<Index, 4>;

struct Classes {
    Index count, logit_stride, gradient_stride, has_vectors;
};

__device__ long long team_index() {
    return ((long long)blockIdx.z * gridDim.x + blockIdx.x) * blockDim.y + threadIdx.y;
}

// A team here is one thread.
extern "C" __global__ void __launch_bounds__(THREADS)
${name}_check(int* is_bad, const void* labels, IntegerType type, Index classes, const __grid_constant__ Rows rows) {
    if (team_index() >= rows.count) return;
    const long long label = type.read(labels, rows.locate(team_index()).offsets[LABELS]);
    if (label != IGNORED && (label < 0 || label >= classes)) atomicOr(is_bad, 1);
}

// A thread's columns. Those of one pack are neighbours where vectors move, and else a team apart.
struct Columns {
    const Classes& classes;
    Index count;

    __device__ Index spacing() const { return classes.has_vectors ? 1 : blockDim.x; }

    template <class Visit>
    __device__ void for_each_pack(Visit visit) const {
#pragma unroll 1
        for (Index first = threadIdx.x * (classes.has_vectors ? LANES : 1); first < count; first += blockDim.x * LANES) visit(first);
    }

    __device__ bool is_vector(Index first) const { return classes.has_vectors && first + LANES <= count; }

    // With -inf past the row's end.
    __device__ void load(const T* logits, Index first, Real (&values)[LANES]) const {
        Pack pack;
        if (is_vector(first)) {
            pack.load(logits + first);
        } else {
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                const Index column = first + lane * spacing();
                pack.lanes[lane] = column < count ? logits[column * classes.logit_stride] : T(MINUS_INFINITY);
            }
        }
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) values[lane] = Real(pack.lanes[lane]);
    }

    __device__ void store(T* gradient, Index first, const Pack& pack) const {
        if (is_vector(first)) return pack.store(gradient + first);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            const Index column = first + lane * spacing();
            if (column < count) gradient[column * classes.gradient_stride] = pack.lanes[lane];
        }
    }
};

// exp(x - peak), which is 0 and not NaN while both are -inf.
__device__ Real below(Real x, Real peak) { return exp(x - (peak == MINUS_INFINITY ? 0 : peak)); }

// Fills `losses`, or if that is null, `gradient`. An ignored row's logits are not read.
extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* losses, T* gradient, const T* logits, const void* labels, const T* douts, IntegerType type,
      const __grid_constant__ Classes classes, const __grid_constant__ Rows rows) {
    const bool is_row = team_index() < rows.count;  // a spare team still has barriers to join
    const auto place = rows.locate(is_row ? team_index() : 0);
    const Index label = is_row ? type.read(labels, place.offsets[LABELS]) : IGNORED;
    const Columns counted{classes, label == IGNORED ? 0 : classes.count};
    logits += place.offsets[LOGITS];

    const Real picked = label == IGNORED ? 0 : Real(logits[label * classes.logit_stride]);
    Real own_peak = picked, others = 0;
    counted.for_each_pack([&](Index first) {
        Real values[LANES], peak = own_peak, sum = 0;
        counted.load(logits, first, values);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) peak = fmax(peak, values[lane]);
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) sum += first + lane * counted.spacing() == label ? 0 : below(values[lane], peak);
        others = fma(others, below(own_peak, peak), sum);
        own_peak = peak;
    });
    const Real peak = gpuops::combine_over_team(own_peak, [](Real a, Real b) { return fmax(a, b); });
    others = gpuops::combine_over_team(others * below(own_peak, peak), [](Real a, Real b) { return a + b; });
    if (!is_row) return;

    const Real gap = peak - picked, total = exp(-gap) + others;
    if (losses) {
        if (threadIdx.x == 0) losses[place.offsets[LOSSES]] = T(gap + log1p(gap == 0 ? others : total - 1));
        return;
    }
    const Columns all{classes, classes.count};
    const Real factor = Real(douts[place.offsets[LOSSES]]) / total;
    all.for_each_pack([&](Index first) {
        Pack result;
        result.whole = {};
        if (label != IGNORED) {
            Real values[LANES];
            all.load(logits, first, values);
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                const Real share = first + lane * all.spacing() == label ? -others : exp(values[lane] - peak);
                result.lanes[lane] = T(share * factor);
            }
        }
        all.store(gradient + place.offsets[GRADIENT], first, result);
    });
}
