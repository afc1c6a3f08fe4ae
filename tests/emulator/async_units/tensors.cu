#include "units.cuh"

constexpr int BYTES = 4096;
struct Corner { int at[5]; };
#define CORNER "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(c.at[3]), "r"(c.at[4])
#define EACH_RANK(F) F(1, "{%2}") F(2, "{%2, %3}") F(3, "{%2, %3, %4}") F(4, "{%2, %3, %4, %5}") \
    F(5, "{%2, %3, %4, %5, %6}")

// Gives shared memory as the load leaves it. It starts as zeros.
INLINE void load_and_show(const void* map, char* shown, Corner c, int rank, int bytes, int shift) {
    __shared__ alignas(1024) char tile[BYTES];
    __shared__ Mbarrier barrier;
    for (int i = threadIdx.x; i < BYTES; i += blockDim.x) tile[i] = 0;
    if (threadIdx.x == 0) init(&barrier, 1);
    proxy_fence();
    __syncthreads();
    if (threadIdx.x == 0) {
        expect(&barrier, bytes);
#define LOAD(n, at) if (rank == n) RUN("cp.async.bulk.tensor." #n "d." TRACKED \
    " [%0], [%1, " at "], [%7];", SHARED(tile + shift), "l"(map), CORNER, SHARED(&barrier));
        EACH_RANK(LOAD)
    }
    wait(&barrier, 0);
    for (int i = threadIdx.x; i < BYTES; i += blockDim.x) shown[i] = tile[i];
}

#define LOADER(name, parameter, address) \
    __global__ void name(parameter, char* shown, Corner c, int rank, int bytes, int shift) { \
        load_and_show(address, shown, c, rank, bytes, shift); \
    }

__constant__ CUtensorMap constant_map;
LOADER(from_parameter, const __grid_constant__ CUtensorMap map, &map)
LOADER(from_global, const CUtensorMap* map, map)
LOADER(from_constant, int, &constant_map)
LOADER(from_a_copy, CUtensorMap map, &map)

// Makes a map of rows of 16 floats on the device, as Triton does.
__global__ void from_fields(float* x, CUtensorMap* map, char* shown, int rows, int stride) {
    __shared__ alignas(128) int fields[32];
    fields[threadIdx.x] = 0;
    __syncwarp();
#define REPLACE(field, operands, ...) \
    RUN("tensormap.replace.tile." field " [%0], " operands ";", SHARED(fields), __VA_ARGS__)
#define WORD(field, operands) REPLACE(field ".shared::cta.b1024.b32", operands, "r"(rows))
    if (threadIdx.x == 0) {
        REPLACE("global_address.shared::cta.b1024.b64", "%1", "l"(x));
        REPLACE("global_stride.shared::cta.b1024.b64", "0, %1", "l"((long long)stride));
        WORD("rank", "1"); WORD("elemtype", "7"); WORD("interleave_layout", "0");
        WORD("global_dim", "0, 16"); WORD("global_dim", "1, %1");
        WORD("box_dim", "0, 16"); WORD("box_dim", "1, 8");
        WORD("element_stride", "0, 1"); WORD("element_stride", "1, 1");
        WORD("swizzle_mode", "2"); WORD("fill_mode", "0");
    }
    __syncwarp();
    RUN("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
        " [%0], [%1], 128;", "l"(map), SHARED(fields));
    RUN("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(map));
    RUN("prefetch.tensormap [%0];", "l"(map));
    RUN("cp.async.bulk.prefetch.tensor.2d.L2.global.tile [%0, {%1, %1}];", "l"(map), "r"(0));
    load_and_show(map, shown, {}, 2, 8 * 64, 0);
}

INLINE char* staged(const char* given) {
    __shared__ alignas(1024) char tile[BYTES];
    for (int i = threadIdx.x; i < BYTES; i += blockDim.x) tile[i] = given[i];
    proxy_fence();
    __syncthreads();
    return tile;
}

__global__ void to_box(const __grid_constant__ CUtensorMap map, const char* given, Corner c, int rank) {
    char* tile = staged(given);
#define STORE(n, at) if (threadIdx.x == 0 && rank == n) RUN("cp.async.bulk.tensor." #n \
    "d.global.shared::cta.bulk_group [%1, " at "], [%0];", SHARED(tile), "l"(&map), CORNER);
    EACH_RANK(STORE)
    commit();
    wait_for_reads<0>();
}

__global__ void reduce_box(const __grid_constant__ CUtensorMap map, const char* given, int which) {
    char* tile = staged(given);
#define REDUCE(name) if (threadIdx.x == 0 && !which--) RUN("cp.reduce.async.bulk.tensor.1d.global." \
    "shared::cta." #name ".bulk_group [%0, {%2}], [%1];", "l"(&map), SHARED(tile), "r"(0));
    REDUCE(add) REDUCE(min) REDUCE(max) REDUCE(inc) REDUCE(dec) REDUCE(and) REDUCE(or) REDUCE(xor)
    commit();
    wait_for_reads<0>();
}

__global__ void add_row(double* y, const char* given) {
    char* tile = staged(given);
    if (threadIdx.x == 0)
        RUN("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f64 [%0], [%1], 64;",
            "l"(y), SHARED(tile));
    commit();
    wait_for_reads<0>();
}

__global__ void im2col(const __grid_constant__ CUtensorMap map) {
    RUN("cp.async.bulk.prefetch.tensor.3d.L2.global.im2col [%0, {%1, %1, %1}], {%2};",
        "l"(&map), "r"(0), "h"(short(0)));
}
