__global__ void copy(const float* x, float* y, int x_step) {
  y[threadIdx.x] = x[(int)threadIdx.x * x_step];
}

__global__ void count(unsigned long long* total, unsigned long long step) { atomicAdd(total, step); }

__global__ void racing_bytes(unsigned char* x) { x[threadIdx.x + 1] = x[threadIdx.x] + 1; }

__global__ void wide(float4* x) { *x = make_float4(1, 2, 3, 4); }
