// A team is the blockDim.x threads that share threadIdx.y: a power of two from 1 to 1024.
// A block may hold many teams of any size, and its blockDim.z is 1.
#pragma once

namespace gpuops {

constexpr int WARP = 32;

// Applies a shuffle to each 32-bit word of a trivially copyable value.
template <class State, class Shuffle>
__device__ State shuffled(State value, Shuffle shuffle) {
    unsigned words[(sizeof(State) + 3) / 4] = {};
    memcpy(words, &value, sizeof(State));
#pragma unroll
    for (unsigned& word : words) word = shuffle(word);
    memcpy(&value, words, sizeof(State));
    return value;
}

// The lanes of this warp that are in the caller's team.
__device__ inline unsigned team_mask() {
    const unsigned members = min(blockDim.x, unsigned(WARP));
    return 0xffffffffu >> (WARP - members) << (threadIdx.y * blockDim.x % WARP);
}

// An all-reduce by warp shuffles: each run of `width` lanes gets its combined value.
template <class State, class Combine>
__device__ State combine_over_lanes(State own, int width, Combine combine) {
    const unsigned mask = team_mask();
#pragma unroll 1
    for (int step = 1; step < width; step *= 2) {
        own = combine(own, shuffled(own, [=](unsigned w) { return __shfl_down_sync(mask, w, step, width); }));
    }
    return shuffled(own, [=](unsigned w) { return __shfl_sync(mask, w, 0, width); });
}

// Combines the members' values in a balanced tree of depth log2(blockDim.x), the lower threadIdx.x
// on the left. Every member gets the same bits, so they may go on to branch alike.
//
// Who must call it together: with teams of up to 32, the members of one team. With larger teams,
// every thread of the block, since it holds barriers. It may be called again at once.
template <class State, class Combine>
__device__ State combine_over_team(State own, Combine combine) {
    own = combine_over_lanes(own, min(int(blockDim.x), WARP), combine);
    if (blockDim.x <= WARP) return own;

    alignas(State) __shared__ unsigned char storage[1024 / WARP * sizeof(State)];
    const int warps = blockDim.x / WARP;
    State* partial = reinterpret_cast<State*>(storage) + threadIdx.y * warps;
    if (threadIdx.x % WARP == 0) partial[threadIdx.x / WARP] = own;
    __syncthreads();
    own = partial[threadIdx.x & (warps - 1)];
    __syncthreads();  // the next call writes `partial` again
    return combine_over_lanes(own, warps, combine);
}

}  // namespace gpuops
