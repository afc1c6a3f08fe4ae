// The reduction engine. It needs the types of reduction.cu, and stages.py plans its launches.
//
// An Op knows nothing of memory. It has a State, and these:
//   State identity()                    of no elements
//   State single(T, Index position)     of one; only an ordered Reducer is told the position
//   State merge(State, State)           in any order of elements; the left never has fewer
//   Out finish(State)
#pragma once

#include "batches.cuh"
#include "pack.cuh"
#include "team.cuh"
#include "walk.cuh"

using State = Op::State;
constexpr int LANES = 16 / sizeof(T);

// A job is one slice of the terms of one output, or of LANES neighbouring outputs.
using Jobs = gpuops::Walk<Index, 3>;
enum { SOURCE, TARGET, SLICE };
using Terms = gpuops::Walk<Index, 2>;
enum { OFFSET, POSITION };

struct Stage {
    Index length, outputs, slices;
    Index is_dense;     // whether a row may be read in vectors
    Index lane_stride;  // between the targets of a vector of columns
};

// States are stored as a structure of arrays, a plane for each word. So whatever their size, those
// of neighbouring threads coalesce and fall in different banks.
using StateWord = gpuops::Word<sizeof(Real) == 8 ? 8 : 4>::type;
constexpr int STATE_WORDS = (sizeof(State) + sizeof(StateWord) - 1) / sizeof(StateWord);

__device__ State load_state(const StateWord* first, long long plane) {
    StateWord words[STATE_WORDS];
#pragma unroll
    for (int k = 0; k < STATE_WORDS; ++k) words[k] = first[k * plane];
    State state;
    memcpy(&state, words, sizeof(State));
    return state;
}

__device__ void store_state(State state, StateWord* first, long long plane) {
    StateWord words[STATE_WORDS] = {};
    memcpy(words, &state, sizeof(State));
#pragma unroll
    for (int k = 0; k < STATE_WORDS; ++k) first[k * plane] = words[k];
}

// One of the two is null: the first stage reads elements, and later ones the states before.
struct Source {
    const T* x;
    const StateWord* partials;
};

// Likewise, a stage writes results or states.
struct Target {
    Out* out;
    StateWord* states;

    __device__ void write(const Op& op, State state, Index at, const Stage& stage) const {
        if (out) out[at] = op.finish(state);
        else store_state(state, states + at, stage.outputs * stage.slices);
    }
};

template <int Lanes>
struct Fetched {
    gpuops::Pack<T, Lanes> pack;
    Index position;
};

template <int Lanes>
__device__ Fetched<Lanes> fetch(const T* first, const Terms& terms, Index term) {
    const auto place = terms.locate(term);
    Fetched<Lanes> fetched;
    fetched.pack.load(first + place.offsets[OFFSET]);
    fetched.position = place.offsets[POSITION];
    return fetched;
}

// One thread's share of a row. A dense row's unaligned head and tail take scalar loads.
__device__ State share_of_row(const Op& op, const T* row, Index first, Index step,
                              const Stage& stage, const Terms& terms) {
    const Index to_boundary = -reinterpret_cast<size_t>(row) % 16 / sizeof(T);
    const Index head = stage.is_dense ? to_boundary : 0;
    const Index vectors = stage.is_dense ? (stage.length - head) / LANES : 0;
    State state = op.identity();
    gpuops::in_batches(
        first, step, vectors, [&](Index i) { return fetch<LANES>(row, terms, head + i * LANES); },
        [&](const Fetched<LANES>& each, Index) {
#pragma unroll
            for (int lane = 0; lane < LANES; ++lane) {
                const Index position = each.position + lane * terms.dimensions[0].strides[POSITION];
                state = op.merge(state, op.single(each.pack.lanes[lane], position));
            }
        });
    gpuops::in_batches(
        first, step, stage.length - vectors * LANES,
        [&](Index i) { return fetch<1>(row, terms, i < head ? i : i + vectors * LANES); },
        [&](const Fetched<1>& each, Index) {
            state = op.merge(state, op.single(each.pack.lanes[0], each.position));
        });
    return state;
}

// The rows and strided paths: a team for each job merges in registers, by shuffles, and then in
// shared memory. Teams of one are neighbours in a warp, so they coalesce across outputs.
__device__ void reduce_rows(Op op, Target target, Source source, const Stage& stage,
                            const Jobs& jobs, const Terms& terms) {
    const Index job = Index(blockIdx.x) * blockDim.y + threadIdx.y;
    const bool has_job = job < jobs.count;  // the others must still come to the barriers
    const auto place = jobs.locate(has_job ? job : 0);
    const Index first = place.offsets[SLICE] * blockDim.x + threadIdx.x;
    const Index step = stage.slices * blockDim.x;

    State state = op.identity();
    if (has_job && source.partials) {
        const StateWord* own = source.partials + place.offsets[SOURCE];
        gpuops::in_batches(
            first, step, stage.length,
            [&](Index i) { return load_state(own + i * stage.outputs, stage.outputs * stage.length); },
            [&](State each, Index) { state = op.merge(state, each); });
    } else if (has_job) {
        state = share_of_row(op, source.x + place.offsets[SOURCE], first, step, stage, terms);
    }
    state = gpuops::combine_over_team(state, [&](State a, State b) { return op.merge(a, b); });
    if (has_job && threadIdx.x == 0) target.write(op, state, place.offsets[TARGET], stage);
}

// Each thread holds a vector of neighbouring outputs, and blockDim.y threads share a job. They meet
// in shared memory, where each output gets a thread of its own, so that the stores coalesce too.
__device__ void reduce_columns(Op op, Target target, Source source, const Stage& stage,
                               const Jobs& jobs, const Terms& terms) {
    const Index first_job = Index(blockIdx.x) * blockDim.x;
    const int own_jobs = min(Index(blockDim.x), jobs.count - first_job);
    State states[LANES];
#pragma unroll
    for (State& state : states) state = op.identity();
    if (threadIdx.x < own_jobs) {
        const auto place = jobs.locate(first_job + threadIdx.x);
        gpuops::in_batches<Index>(
            place.offsets[SLICE] + threadIdx.y * stage.slices, blockDim.y * stage.slices, stage.length,
            [&](Index i) { return fetch<LANES>(source.x + place.offsets[SOURCE], terms, i); },
            [&](const Fetched<LANES>& each, Index) {
#pragma unroll
                for (int lane = 0; lane < LANES; ++lane) {
                    states[lane] = op.merge(states[lane], op.single(each.pack.lanes[lane], each.position));
                }
            });
    }

    // The padding puts the lanes of one vector in different banks.
    constexpr int PITCH = COLUMN_THREADS + 128 / LANES / sizeof(StateWord), PLANE = LANES * PITCH;
    __shared__ StateWord shared[STATE_WORDS * PLANE];
    const int own = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) store_state(states[lane], shared + lane * PITCH + own, PLANE);
    __syncthreads();
#pragma unroll 1
    for (unsigned column = own; column < own_jobs * LANES; column += blockDim.x * blockDim.y) {
        const int job = column / LANES, lane = column % LANES;
        const StateWord* first = shared + lane * PITCH + job;
        State state = load_state(first, PLANE);
#pragma unroll 1
        for (int y = 1; y < blockDim.y; ++y) state = op.merge(state, load_state(first + y * blockDim.x, PLANE));
        const Index at = jobs.locate(first_job + job).offsets[TARGET] + lane * stage.lane_stride;
        target.write(op, state, at, stage);
    }
}
