// Kernels that copy x to out. All but the first are wrong in one way.
#define INDEX                                             \
    const long long i = blockIdx.x * 256LL + threadIdx.x; \
    if (i >= n) return

extern "C" {

__global__ void right(float* x, float* out, long long n) {
    INDEX;
    out[i] = x[i];
}

__global__ void writes_past_the_end(float* x, float* out, long long n) {
    INDEX;
    out[i] = x[i];
    if (i == n - 1) out[n] = 0;
}

__global__ void reads_before_the_start(float* x, float* out, long long n) {
    INDEX;
    out[i] = x[i - 1] == 12345 ? 0 : x[i];
}

__global__ void clears_its_input(float* x, float* out, long long n) {
    INDEX;
    const float value = x[i];
    x[i] = 0;
    out[i] = value;
}

__global__ void skips_nans(float* x, float* out, long long n) {
    INDEX;
    if (x[i] == x[i]) out[i] = x[i];
}

__global__ void skips_zeros(int* x, int* out, long long n) {
    INDEX;
    if (x[i]) out[i] = x[i];
}

__global__ void skips_the_first(float* x, float* out, long long n) {
    INDEX;
    if (i) out[i] = x[i];
}

__global__ void writes_before_it_reads(float* x, float* out, long long n) {
    INDEX;
    out[i] = 7;
    out[i] = x[i];
}

__global__ void assumes_alignment(float* x, float* out, long long n) {
    INDEX;
    if (i % 2) return;
    if (i + 1 == n) out[i] = x[i];
    else *(float2*)(out + i) = *(float2*)(x + i);
}

__global__ void counts_to_a_million(float* x, float* out, long long n) {
    INDEX;
    for (int turn = 0; i == 0 && turn < 1000000; ++turn) *(volatile float*)out = 0;
    out[i] = x[i];
}

// Not a copy: a launcher has no other way to see an address.
__global__ void misalignment(const void* pointer, int* bytes) { *bytes = size_t(pointer) % 256; }

}
