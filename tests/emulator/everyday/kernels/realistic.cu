// Written as for nvcc, which needs no #include for INFINITY or uint32_t.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define FULL_MASK 0xffffffffu

template <class Combine> __device__ float across_block(float value, float identity, Combine combine) {
    static __shared__ float partial[32];
#pragma unroll
    for (int step = 16; step > 0; step >>= 1) {
        value = combine(value, __shfl_xor_sync(FULL_MASK, value, step));
    }
    __syncthreads();
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    value = identity;
    for (int warp = 0; warp < blockDim.x / warpSize; ++warp) value = combine(value, partial[warp]);
    return value;
}

__device__ float block_sum(float value) {
    return across_block(value, 0, [](float a, float b) { return a + b; });
}

__global__ void layer_norm(const float* x, const float* gain, float* out, int n) {
    x += blockIdx.x * n, out += blockIdx.x * n;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) sum += x[i];
    const float mean = block_sum(sum) / n;
    for (int i = threadIdx.x; i < n; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
    const float scale = rsqrtf(block_sum(squares) / n + 1e-5f);
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = (x[i] - mean) * scale * gain[i];
}

struct alignas(16) Eight {
    __nv_bfloat16 values[8];
};

__global__ void rms_norm(const Eight* x, Eight* out) {
    Eight pack = x[blockIdx.x * blockDim.x + threadIdx.x];
    float squares = 0;
    for (float each : pack.values) squares += each * each;
    const float scale = rsqrtf(block_sum(squares) / (8 * blockDim.x));
    for (auto& each : pack.values) each = __float2bfloat16(float(each) * scale);
    out[blockIdx.x * blockDim.x + threadIdx.x] = pack;
}

__global__ void __launch_bounds__(64) online_softmax(const half* x, half* out, int n) {
    x += blockIdx.x * n, out += blockIdx.x * n;
    float top = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        const float value = __half2float(x[i]), higher = std::max(top, value);
        sum = sum * __expf(top - higher) + __expf(value - higher);
        top = higher;
    }
    const float highest = across_block(top, -FLT_MAX, [](float a, float b) { return fmaxf(a, b); });
    sum = block_sum(sum * __expf(top - highest));
    for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = __expf(float(x[i]) - highest) / sum;
}

__global__ void blelloch_scan(const int* x, int* out) {
    extern __shared__ int tree[];
    const int t = threadIdx.x, n = 2 * blockDim.x;
    reinterpret_cast<int2*>(tree)[t] = reinterpret_cast<const int2*>(x)[t];
    for (int stride = 1; stride < n; stride *= 2) {
        __syncthreads();
        if (const int i = 2 * stride * (t + 1) - 1; i < n) tree[i] += tree[i - stride];
    }
    if (t == 0) tree[n - 1] = 0;
    for (int stride = n / 2; stride > 0; stride /= 2) {
        __syncthreads();
        if (const int i = 2 * stride * (t + 1) - 1; i < n) {
            const int left = tree[i - stride];
            tree[i - stride] = tree[i];
            tree[i] += left;
        }
    }
    __syncthreads();
    out[2 * t] = tree[2 * t], out[2 * t + 1] = tree[2 * t + 1];
}

__global__ void transpose(const float* x, float* out, int rows, int columns) {
    __shared__ float tile[32][33];
    const int left = blockIdx.x * 32, top = blockIdx.y * 32, t = threadIdx.x;
    for (int j = threadIdx.y; j < 32; j += blockDim.y) {
        if (top + j < rows && left + t < columns) tile[j][t] = x[(top + j) * columns + left + t];
    }
    __syncthreads();
    for (int j = threadIdx.y; j < 32; j += blockDim.y) {
        if (left + j < columns && top + t < rows) out[(left + j) * rows + top + t] = tile[t][j];
    }
}

__global__ void histogram(const uint8_t* x, uint32_t* counts, int n) {
    __shared__ uint bins[256];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) bins[i] = 0;
    __syncthreads();
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&bins[x[i]], 1);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 256; i += blockDim.x) atomicAdd(counts + i, bins[i]);
}

__global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    constexpr int TILE = 8;
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    const auto [x, y, z] = threadIdx;
    const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float total = 0;
    for (int start = 0; start < k; start += TILE) {
        left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) total = fmaf(left[y][i], right[i][x], total);
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = total;
}

// Each lane keeps its best four in order, and the warp takes the best head four times.
__global__ void top_4(const float* x, int* out, int n) {
    struct Entry { float value = -INFINITY; int index = INT_MAX; } best[5];
    for (int i = threadIdx.x; i < n; i += 32) {
        best[4] = {x[blockIdx.x * n + i], i};
        for (int j = 4; j > 0 && best[j].value > best[j - 1].value; --j) std::swap(best[j], best[j - 1]);
    }
    for (int rank = 0, head = 0; rank < 4; ++rank) {
        float top = best[head].value;
        for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(FULL_MASK, top, step));
        const int winner = __ffs(__ballot_sync(FULL_MASK, best[head].value == top)) - 1;
        if (threadIdx.x == winner) out[blockIdx.x * 4 + rank] = best[head++].index;
    }
}

__global__ void laplacian(const double* x, double* out, int rows, int columns) {
    __shared__ double tile[10][10];
    for (int i = threadIdx.y * 8 + threadIdx.x; i < 100; i += 64) {
        const int r = std::clamp<int>(blockIdx.y * 8 + i / 10 - 1, 0, rows - 1);
        const int c = std::clamp<int>(blockIdx.x * 8 + i % 10 - 1, 0, columns - 1);
        tile[i / 10][i % 10] = x[r * columns + c];
    }
    __syncthreads();
    const int r = blockIdx.y * 8 + threadIdx.y, c = blockIdx.x * 8 + threadIdx.x;
    if (r >= rows || c >= columns) return;
    const int i = threadIdx.y + 1, j = threadIdx.x + 1;
    out[r * columns + c] =
        tile[i - 1][j] + tile[i + 1][j] + tile[i][j - 1] + tile[i][j + 1] - 4 * tile[i][j];
}

__global__ void rope(float2* x) {
    float sine, cosine;
    sincosf(blockIdx.x * powf(10000.f, -float(threadIdx.x) / blockDim.x), &sine, &cosine);
    float2& pair = x[blockIdx.x * blockDim.x + threadIdx.x];
    pair = make_float2(pair.x * cosine - pair.y * sine, pair.x * sine + pair.y * cosine);
}

__global__ void bitonic_sort(int64_t* keys) {
    __shared__ int64_t s[128];
    const unsigned t = threadIdx.x;
    s[t] = keys[t];
    for (unsigned size = 2; size <= 128; size <<= 1) {
        for (unsigned stride = size / 2; stride; stride >>= 1) {
            __syncthreads();
            const unsigned other = t ^ stride;
            if (other > t && (s[t] > s[other]) == !(t & size)) std::swap(s[t], s[other]);
        }
    }
    __syncthreads();
    keys[t] = s[t];
}

__global__ void quantise(const float4* x, char4* out, float scale) {
    auto one = [=](float v) -> signed char { return max(-127, min(127, __float2int_rn(v * scale))); };
    const float4 v = x[threadIdx.x];
    out[threadIdx.x] = make_char4(one(v.x), one(v.y), one(v.z), one(v.w));
}

// The block that finishes last adds up the others' results.
__global__ void single_pass_sum(const float* x, float* partial, unsigned* finished, float* out) {
    __shared__ bool is_last;
    const float sum = block_sum(x[blockIdx.x * blockDim.x + threadIdx.x]);
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        is_last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last) {
        __threadfence();
        const float total = block_sum(threadIdx.x < gridDim.x ? __ldcg(partial + threadIdx.x) : 0);
        if (threadIdx.x == 0) *out = total;
    }
}
