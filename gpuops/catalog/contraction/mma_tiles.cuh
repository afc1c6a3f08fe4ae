// The GEMM core on tensor cores: see gemm.cuh. It needs the constants of mma_tiles.cu.
// `cp.async` keeps STAGES - 1 slabs on their way while one is multiplied, and `ldmatrix` stays one
// step ahead of `mma`. A slab takes one barrier.
#pragma once

#include "mma_formats.cuh"
#include "mma_slabs.cuh"
#include "pack.cuh"

constexpr int STEPS = SLAB_CHUNKS / 2;  // of a slab
constexpr int LEFT_BYTES = HEIGHT * DEPTH * sizeof(T), STAGE_BYTES = LEFT_BYTES + WIDTH * DEPTH * sizeof(T);
// Thin and short products take the small tile, which skips the work on nothing but zeros. The large
// one does it, so that its main loop has no branch.
constexpr bool SKIPS_ZEROS = WARP_SIDE < 64;

extern __shared__ __align__(128) unsigned char stages[];

template <class Format = Left>
__device__ float widened(T element) { return as_float<Format>(element); }

struct Tile {
    const Index height, width;  // from the tile's corner to the result's edges
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int top = warp / (WIDTH / WARP_SIDE) * WARP_SIDE, start = warp % (WIDTH / WARP_SIDE) * WARP_SIDE;
    float sums[FRAGMENTS][2 * FRAGMENTS][4] = {};

    // Adds `depth` products to each result, in order. Two calls need a barrier between them.
    template <class LeftFactor, class RightFactor>
    __device__ void accumulate(LeftFactor left, RightFactor right, Index depth) {
        if (depth <= 0) return;
        const unsigned first_stage = gpuops::shared_address(stages);
        const unsigned last_stage = first_stage + (STAGES - 1) * STAGE_BYTES;

        // One of `parts` of the copies of the slab from whose start K has `rest` levels to go.
        const auto copy = [&](unsigned stage, Index rest, int part, int parts) {
            if (SKIPS_ZEROS && rest <= 0) return;
            if (part == 0) left.advance(min(rest, Index(DEPTH))), right.advance(min(rest, Index(DEPTH)));
#pragma unroll
            for (int i = part; i < left.share.COPIES; i += parts) left.copy(stage, i);
#pragma unroll
            for (int i = part; i < right.share.COPIES; i += parts) right.copy(stage + LEFT_BYTES, i);
        };
        const FragmentReader<HEIGHT, true> from_left(left.share.is_k_major, top);
        const FragmentReader<WIDTH, false> from_right(right.share.is_k_major, start);
        const bool has_results = top < height && start < width;
        const auto has_work = [&](Index rest) { return !SKIPS_ZEROS || (has_results && rest > 0); };
        Fragments a[2] = {}, b[2] = {};
        const auto read = [&](unsigned stage, int step) {
            from_left.read(a[step % 2], stage, step);
            from_right.read(b[step % 2], stage + LEFT_BYTES, step);
        };

#pragma unroll 1
        for (int slab = 0; slab < STAGES - 1; ++slab) {
            copy(first_stage + slab * STAGE_BYTES, depth - slab * DEPTH, 0, 1);
            gpuops::cp_async_commit();
        }
        gpuops::cp_async_wait<STAGES - 2>();
        __syncthreads();
        if (has_work(depth)) read(first_stage, 0);

        unsigned reading = first_stage, filling = last_stage;
#pragma unroll 1
        for (Index rest = depth; rest > 0; rest -= DEPTH) {
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
                // The last step's fragments are in registers by the barrier, which so frees their stage.
                if (step == STEPS - 1) {
                    gpuops::cp_async_commit();
                    gpuops::cp_async_wait<STAGES - 2>();
                    __syncthreads();
                    filling = reading;
                    reading = reading == last_stage ? first_stage : reading + STAGE_BYTES;
                }
                if (has_work(rest - (step + 1) * 2 * LANES)) read(reading, (step + 1) % STEPS);
                if (step < STEPS - 1) copy(filling, rest - (STAGES - 1) * DEPTH, step, STEPS - 1);
                if (has_work(rest - step * 2 * LANES)) multiply<Left, Right>(a[step % 2], b[step % 2]);
            }
        }
        gpuops::cp_async_wait<0>();
    }

    // float8 is widened to float16, as Hopper's own `mma` does it. Ada's keeps only 13 bits of a sum,
    // and Ampere has none. That reorders a chunk's levels, in the same way for both factors.
    template <class A, class B>
    __device__ void multiply(const Fragments& a, const Fragments& b) {
        if constexpr (sizeof(T) == 1) {
#pragma unroll
            for (int chunk = 0; chunk < 2; ++chunk) {
                Fragments wide_a, wide_b;
#pragma unroll
                for (int i = 0; i < FRAGMENTS; ++i) {
#pragma unroll
                    for (int half = 0; half < 2; ++half) {
                        const Pairs rows = as_float16(a[i][2 * chunk + half], A());
                        const Pairs columns = as_float16(b[i][2 * half + chunk], B());
                        wide_a[i][half] = rows.low, wide_a[i][half + 2] = rows.high;
                        wide_b[i][2 * half] = columns.low, wide_b[i][2 * half + 1] = columns.high;
                    }
                }
                add_products<__half>(wide_a, wide_b);
            }
        } else {
            add_products<A>(a, b);
        }
    }

    // Back and forth, so that each `mma` shares an operand with the one before.
    template <class Format>
    __device__ void add_products(const Fragments& a, const Fragments& b) {
#pragma unroll
        for (int j = 0; j < 2 * FRAGMENTS; ++j) {
#pragma unroll
            for (int turn = 0; turn < FRAGMENTS; ++turn) {
                const int i = j % 2 ? FRAGMENTS - 1 - turn : turn;
                gpuops::mma<Format>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
            }
        }
    }

    // Writes `finish(row, column, sum)` to `corner + row * row_stride + offset(column)`. A lane holds
    // only pairs, so each band of 16 rows goes through the warp's own shared memory to fill vectors.
    template <class Offset, class Finish>
    __device__ void store(Out* out, Index corner, const Result& result, Offset offset, Finish finish) const {
        __syncthreads();
        const bool is_wide = result.format == Result::WIDE;
        const bool has_vectors = result.has_vectors && (width >= WIDTH || width % (is_wide ? 4 : 8) == 0);
#pragma unroll 1
        for (int band = 0; band < FRAGMENTS && top + 16 * band < height && start < width; ++band) {
#pragma unroll
            for (int i = 0; i < FRAGMENTS; ++i) {
                if (i == band) stash(sums[i]);
            }
            __syncwarp();
            if (!has_vectors) write<1>(band, out, corner, result, offset, finish);
            else if (is_wide) write<4>(band, out, corner, result, offset, finish);
            else write<8>(band, out, corner, result, offset, finish);
            __syncwarp();
        }
    }

    // Swizzled, so that neither the pairs of four rows nor every other chunk share a bank.
    __device__ float* in_band(unsigned row, unsigned column) const {
        const unsigned word = row * WARP_SIDE + column;
        return reinterpret_cast<float*>(stages) + warp * 16 * WARP_SIDE + (word ^ row % 4 * 8 ^ word / 32 % 2 * 4);
    }

    __device__ void stash(const float (&band)[2 * FRAGMENTS][4]) const {
#pragma unroll
        for (int j = 0; j < 2 * FRAGMENTS; ++j) {
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                float* const pair = in_band(8 * half + lane / 4, 8 * j + lane % 4 * 2);
                *reinterpret_cast<float2*>(pair) = {band[j][2 * half], band[j][2 * half + 1]};
            }
        }
    }

    // Each lane takes a run of `Run` neighbours at a time.
    template <int Run, class Offset, class Finish>
    __device__ void write(int band, Out* out, Index corner, const Result& result, Offset offset, Finish finish) const {
        constexpr int READ = Run < 4 ? Run : 4;
#pragma unroll 1
        for (unsigned word = lane * Run; word < 16 * WARP_SIDE; word += 32 * Run) {
            const int y = word / WARP_SIDE, x = word % WARP_SIDE, row = top + 16 * band + y, column = start + x;
            if (row >= height) return;
            if (column >= width) continue;
            gpuops::Pack<float, READ> packs[Run / READ];
#pragma unroll
            for (int i = 0; i < Run; ++i) {
                if (i % READ == 0) packs[i / READ].load(in_band(y, x + i));
                float& value = packs[i / READ].lanes[i % READ];
                value = finish(row, column + i, value);
            }
            const auto pair = [&](int i) {
                const float* const values = packs[i / READ].lanes + i % READ;
                return result.format == Result::FLOAT16 ? gpuops::rounded_pair<__half>(values[0], values[Run > 1])
                                                        : gpuops::rounded_pair<__nv_bfloat16>(values[0], values[Run > 1]);
            };
            const Index at = corner + row * result.row_stride + offset(column);
            unsigned short* const narrow = static_cast<unsigned short*>(out) + at;
            if constexpr (Run == 8) *reinterpret_cast<uint4*>(narrow) = {pair(0), pair(2), pair(4), pair(6)};
            else if (Run == 4 || result.format == Result::WIDE) packs[0].store(static_cast<float*>(out) + at);
            else *narrow = pair(0);
        }
    }
};
