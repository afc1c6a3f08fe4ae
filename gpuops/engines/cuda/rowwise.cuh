// One thread's share of a row, which a team of threads passes over together.
// It needs the types and constants of rowwise.cu. The host's half is in rowwise.py.
//
// A thread stages its packs in shared memory by cp.async, so all are in flight at once and take no
// registers, and one kernel serves every length. Every pass reads them there. A row too long is
// staged piece by piece, anew for each pass. A thread's slots are its own, so they need no barrier.
//
// Such a row may be split into slices, with a block for each. The kernel is then launched once for
// each pass. Every launch runs the body from its start, and takes the passes that are known from
// the slices' partial results. At the first new pass, a block leaves its own result and exits.
#pragma once

#include "pack.cuh"
#include "row_values.cuh"
#include "team.cuh"

constexpr int LANES = 16 / sizeof(T);
constexpr int MAX_VALUES = 4;   // that one pass gathers
constexpr int OUTPUT = INPUTS;  // among the operands, it follows the inputs
using Pack = gpuops::Pack<T, LANES>;

// Each thread's slots, and after them what the outer path combines through.
extern __shared__ uint4 stage[];

struct RowLayout {
    gpuops::Walk<Index, INPUTS + 1> rows, columns;
    Index width;
    Index stage_trips;  // the packs of each staged input that a thread has slots for
    Index vectors;      // a bit for each operand whose packs move in one access
    Index is_outer;     // whether neighbouring threads take neighbouring rows, and not columns
    Index slice_width;  // of a block's part of the row, which blockIdx.y picks
    Index slices;       // that left partial results
    Index known_passes;
};

__device__ void start_copy(uint4* slot, const T* source) {
#if __CUDA_ARCH__ >= 800
    const unsigned target = __cvta_generic_to_shared(slot);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source) : "memory");
#else
    *slot = *reinterpret_cast<const uint4*>(source);
#endif
}

__device__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// A pass calls its function with one element of each input. The compiler drops the loads of an
// unstaged input that the function ignores. All threads of a block must make each pass together.
class Row {
  public:
    const bool is_used;  // false past the last row, where passes find no elements

    __device__ Row(const RowLayout& layout, Index row, Out* out, Real* partials, const T* const (&data)[3])
        : is_used(row < layout.rows.count), layout(layout), partials(partials),
          width(is_used ? slice_start() + min(layout.slice_width, layout.width - slice_start()) : 0) {
        const auto start = layout.rows.locate(is_used ? row : 0);
        output = out + start.offsets[OUTPUT];
#pragma unroll
        for (int k = 0; k < INPUTS; ++k) inputs[k] = data[k] ? data[k] + start.offsets[k] : nullptr;
        team = layout.is_outer ? blockDim.y : blockDim.x;
        member = layout.is_outer ? threadIdx.y : threadIdx.x;
        spacing_bits = layout.vectors ? 0 : 31 - __clz(team);
    }

    // `terms` gives Values, and so do these, with the same bits for the whole team.
    template <class Terms>
    __device__ auto sum(Terms terms) { return fold<Total>(terms); }

    template <class Terms>
    __device__ auto largest(Terms terms) { return fold<Largest>(terms); }

    template <class Result>
    __device__ void write(Result result) {
        if (passes < layout.known_passes) return;  // an earlier launch has written the row
        for_each_pack([&](Span span, const Pack (&packs)[INPUTS]) {
            Out results[LANES];
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) results[lane] = Out(apply(result, packs, lane));
            store(span, results);
        });
    }

    // For operands with one element in each row.
    __device__ Real read_one(int k) const { return Real(*inputs[k]); }

    __device__ void write_one(Real value) const {
        if (is_used && member == 0) *output = Out(value);
    }

    __device__ bool has(int k) const { return inputs[k]; }

    __device__ Real length() const { return Real(layout.width); }

  private:
    // The columns of one pack. They are neighbours where vectors move, and else a team apart, so
    // that a warp's accesses coalesce either way.
    struct Span {
        Index first;
        int count;
    };

    const RowLayout& layout;
    Real* const partials;
    const Index width;  // where the block's part ends
    const T* inputs[INPUTS];
    Out* output;
    int team, member, spacing_bits, passes = 0;
    bool is_staged = false;

    static __device__ int threads() { return blockDim.x * blockDim.y; }

    static __device__ int thread() { return threadIdx.y * blockDim.x + threadIdx.x; }

    __device__ Index slice_start() const { return blockIdx.y * layout.slice_width; }

    // One value of this pass, for each slice. Only outer rows share a block when they are split.
    __device__ Real* partials_of(int k) const {
        const size_t block = size_t(passes * MAX_VALUES + k) * gridDim.x + blockIdx.x;
        return partials + (SPLITS_OUTER_ROWS ? block * blockDim.x + threadIdx.x : block) * layout.slices;
    }

    __device__ Real* past_slots() const {
        return reinterpret_cast<Real*>(stage + layout.stage_trips * STAGED * threads());
    }

    __device__ Span span_from(Index first) const {
        return {first, int(min((width - first - 1 >> spacing_bits) + 1, Index(LANES)))};
    }

    __device__ bool is_vector(int k, Span span) const {
        return layout.vectors >> k & 1 && span.count == LANES;
    }

    __device__ Index offset(int k, Index column) const {
        if constexpr (IS_NESTED) return layout.columns.locate(column).offsets[k];
        else return column * layout.columns.dimensions[0].strides[k];
    }

    template <class Visit>
    __device__ void for_each_lane(int k, Span span, Visit visit) const {
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            if (lane < span.count) visit(lane, offset(k, span.first + (lane << spacing_bits)));
        }
    }

    // Lanes past the row's end hold 0, as do all those of an absent input.
    __device__ void load(int k, Span span, Pack& pack) const {
        if (is_vector(k, span)) return pack.load(inputs[k] + offset(k, span.first));
        pack.whole = {};
        if (k >= STAGED && !inputs[k]) return;
        for_each_lane(k, span, [&](int lane, Index at) { pack.lanes[lane] = inputs[k][at]; });
    }

    __device__ void store(Span span, const Out (&results)[LANES]) const {
        if (is_vector(OUTPUT, span)) {
            constexpr int PIECE = 16 / sizeof(Out);
#pragma unroll
            for (int done = 0; done < LANES; done += PIECE) {
                gpuops::Pack<Out, PIECE> pack;
#pragma unroll
                for (int lane = 0; lane < PIECE; ++lane) pack.lanes[lane] = results[done + lane];
                pack.store(output + offset(OUTPUT, span.first) + done);
            }
        } else {
            for_each_lane(OUTPUT, span, [&](int lane, Index at) { output[at] = results[lane]; });
        }
    }

    // `visit` gets each span, and the slot of its first input.
    template <class Visit>
    __device__ void for_each_slot(Index begin, Index end, Visit visit) const {
        uint4* slot = stage + thread();
#pragma unroll 1
        for (Index first = begin; first < end; first += team * LANES, slot += STAGED * threads()) {
            visit(span_from(first), slot);
        }
    }

    __device__ void fill_stage(Index begin, Index end) const {
        for_each_slot(begin, end, [&](Span span, uint4* slot) {
#pragma unroll
            for (int k = 0; k < STAGED; ++k, slot += threads()) {
                if (is_vector(k, span)) {
                    start_copy(slot, inputs[k] + offset(k, span.first));
                } else {
                    Pack pack;
                    load(k, span, pack);
                    *slot = pack.whole;
                }
            }
        });
        finish_copies();
    }

    template <class Visit>
    __device__ void for_each_pack(Visit visit) {
        const Index piece = layout.stage_trips * team * LANES;
        const Index own = layout.vectors ? member * LANES : member;
#pragma unroll 1
        for (Index begin = slice_start() + own; begin < width; begin += piece) {
            const Index end = min(begin + piece, width);
            if (!is_staged) fill_stage(begin, end);
            for_each_slot(begin, end, [&](Span span, const uint4* slot) {
                Pack packs[INPUTS];
#pragma unroll
                for (int k = 0; k < INPUTS; ++k) {
                    if (k < STAGED) packs[k].whole = slot[k * threads()];
                    else load(k, span, packs[k]);
                }
                visit(span, packs);
            });
        }
        is_staged = layout.slice_width <= piece;
    }

    template <class Function>
    static __device__ auto apply(Function function, const Pack (&packs)[INPUTS], int lane) {
        const auto at = [&](int k) { return Real(packs[k].lanes[lane]); };
        if constexpr (INPUTS == 1) return function(at(0));
        else if constexpr (INPUTS == 2) return function(at(0), at(1));
        else return function(at(0), at(1), at(2));
    }

    template <class Fold, class Terms>
    __device__ auto fold(Terms terms) {
        using Found = decltype(apply(terms, {}, 0));
        static_assert(Found::COUNT <= MAX_VALUES);
        const bool is_known = passes < layout.known_passes;
        const Found found = is_known ? fold_slices<Fold, Found>() : fold_elements<Fold, Found>(terms);
        if (!is_known && gridDim.y > 1) {
#pragma unroll
            for (int k = 0; k < Found::COUNT; ++k) {
                if (member == 0) partials_of(k)[blockIdx.y] = found[k];
            }
            asm volatile("exit;");
        }
        ++passes;
        return found;
    }

    // A warp that has only one row does it for itself, which spares a barrier.
    template <class Fold, class Found>
    __device__ Found fold_slices() const {
        const int sharers = SPLITS_OUTER_ROWS ? team : gpuops::WARP;
        Found found;
#pragma unroll
        for (int k = 0; k < Found::COUNT; ++k) {
            Fold own;
#pragma unroll 1
            for (int slice = member % sharers; slice < layout.slices; slice += sharers) {
                own = own.merged({partials_of(k)[slice]});
            }
            const auto merge = [](Fold a, Fold b) { return a.merged(b); };
            if constexpr (SPLITS_OUTER_ROWS) own = combine_over_outer_team(own, merge, past_slots());
            else own = gpuops::combine_over_lanes(own, gpuops::WARP, merge);
            found.at[k] = own.rounded();
        }
        return found;
    }

    // A tree over a pack's lanes, then the thread's packs in turn, then a tree over the team.
    template <class Fold, class Found, class Terms>
    __device__ Found fold_elements(Terms terms) {
        const auto combine = [](Found a, Found b) { return a.combined(b, Fold::combine); };
        Fold folds[Found::COUNT];
        for_each_pack([&](Span span, const Pack (&packs)[INPUTS]) {
            const auto of_lane = [&](int lane) { return apply(terms, packs, lane); };
            const Found found = combine_over_pack<0, LANES>(span.count, of_lane, combine);
#pragma unroll
            for (int k = 0; k < Found::COUNT; ++k) folds[k].take(found[k]);
        });
        Found own;
#pragma unroll
        for (int k = 0; k < Found::COUNT; ++k) own.at[k] = folds[k].value;
        if (!layout.is_outer) return gpuops::combine_over_team(own, combine);
        return combine_over_outer_team(own, combine, past_slots());
    }
};
