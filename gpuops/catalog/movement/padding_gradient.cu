// The gradient of pad's reflect and edge modes. Each element of dx sums the places that it was
// copied to, so there are no atomics and the order is fixed. padding.py fills in the fields.
$includes
#include "walk.cuh"

using T = $T;
using Real = $Real;
using Index = $Index;
using Unsigned = unsigned $Index;
constexpr int THREADS = $threads;

// What a dimension of the walk over x holds in place of its operands' strides.
enum Field { DX_STRIDE, DOUT_STRIDE, PADDED_EXTENT, WIDTH_BEFORE, FIELDS };

// Where one coordinate's copies lie along the padded axis: in two arithmetic progressions.
struct Copies {
    Unsigned first, count, mirrored_first, mirrored_count = 0, step = 1;

    __device__ Copies(Index coordinate, Index extent, Index before, Index padded, bool reflects) {
        const bool is_first = coordinate == 0, is_last = coordinate == extent - 1;
        if (!reflects || extent == 1 || extent == padded) {
            first = mirrored_first = is_first ? 0 : before + coordinate;
            count = (is_last ? padded : before + coordinate + 1) - first;
            return;
        }
        step = 2 * Unsigned(extent - 1);
        const auto count_from = [&](Unsigned start) { return start < padded ? (padded - 1 - start) / step + 1 : 0; };
        first = Unsigned(before + coordinate) % step;
        count = count_from(first);
        mirrored_first = (before % step + (step - coordinate)) % step;
        if (!is_first && !is_last) mirrored_count = count_from(mirrored_first);
    }

    __device__ Unsigned size() const { return count + mirrored_count; }

    __device__ Index operator[](Unsigned i) const {
        return i < count ? first + i * step : mirrored_first + (i - count) * step;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
$name(T* __restrict__ dx, const T* __restrict__ dout, bool reflects,
      const __grid_constant__ gpuops::Walk<Index, FIELDS> walk) {
    const Index item = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (item >= walk.count) return;
    Real sum = 0, lost = 0;
    Index target;
    // A term's number has a digit for each axis. The first round finds how many terms there are.
    for (Unsigned term = 0, terms = 1; term < terms; ++term) {
        Index rest = item, source = 0;
        Unsigned digits = term;
        target = 0, terms = 1;
#pragma unroll 1
        for (int d = 0; d < walk.rank; ++d) {
            const auto& dimension = walk.dimensions[d];
            const Index* fields = dimension.strides;
            const Index quotient = dimension.quotient(rest), coordinate = rest - quotient * dimension.extent;
            const Copies copies(coordinate, dimension.extent, fields[WIDTH_BEFORE], fields[PADDED_EXTENT], reflects);
            const Unsigned higher = digits ? digits / copies.size() : 0;
            target += coordinate * fields[DX_STRIDE];
            source += copies[digits - higher * copies.size()] * fields[DOUT_STRIDE];
            rest = quotient, digits = higher, terms *= copies.size();
        }
        // Kahan's summation, since a corner of wide borders has very many terms.
        const Real addend = Real(dout[source]) + lost, next = sum + addend;
        lost = isfinite(next) ? addend - (next - sum) : 0;
        sum = next;
    }
    dx[target] = T(sum);
}
