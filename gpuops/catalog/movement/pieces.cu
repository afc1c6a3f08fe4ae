// Many copies in one launch, for concat and split. Each piece is rows of bytes, so one kernel serves
// every dtype. The table of pieces is its parameter. pieces.py fills in the fields.
#include "pack.cuh"
#include "walk.cuh"

using Index = $Index;
constexpr int THREADS = $threads, UNROLL = $unroll, PIECES = $pieces;

struct Piece {
    char* target;
    const char* source;
    Index first_block;  // past the grid if the piece is not used
    Index word_bytes, row_bytes, words;
    // The extent is a row's words. The strides are from row to row, in the target and the source.
    gpuops::Walk<Index, 2>::Dimension row;
};

struct Table {
    Piece pieces[PIECES];
};

template <int Bytes>
__device__ void copy_share(const Piece& piece) {
    using Word = typename gpuops::Word<Bytes>::type;
    const Index first = (blockIdx.x - piece.first_block) * (THREADS * UNROLL) + threadIdx.x;
    char* targets[UNROLL];
    const char* sources[UNROLL];
    Index left[UNROLL];  // of the row's bytes
    Word words[UNROLL];
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
        const Index item = min(first + u * THREADS, piece.words - 1);
        const Index row = piece.row.quotient(item), column = (item - row * piece.row.extent) * Bytes;
        targets[u] = piece.target + (row * piece.row.strides[0] + column);
        sources[u] = piece.source + (row * piece.row.strides[1] + column);
        left[u] = first + u * THREADS < piece.words ? piece.row_bytes - column : 0;
        words[u] = left[u] >= Bytes ? *reinterpret_cast<const Word*>(sources[u]) : Word{};
    }
#pragma unroll
    for (int u = 0; u < UNROLL; ++u) {
        if (left[u] >= Bytes) {
            __stwb(reinterpret_cast<Word*>(targets[u]), words[u]);  // NVRTC would split an assignment
        } else {  // a row may end within its last word
#pragma unroll 1
            for (int byte = 0; byte < left[u]; ++byte) targets[u][byte] = sources[u][byte];
        }
    }
}

// The first parameter is any of the tensors, from which the launch takes its device.
extern "C" __global__ void __launch_bounds__(THREADS) $name(void*, const __grid_constant__ Table table) {
    int own = 0;
#pragma unroll
    for (int step = PIECES / 2; step > 0; step /= 2) {
        if (table.pieces[own + step].first_block <= blockIdx.x) own += step;
    }
    const Piece& piece = table.pieces[own];
    switch (piece.word_bytes) {
        case 1: return copy_share<1>(piece);
        case 2: return copy_share<2>(piece);
        case 4: return copy_share<4>(piece);
        case 8: return copy_share<8>(piece);
        default: return copy_share<16>(piece);
    }
}
