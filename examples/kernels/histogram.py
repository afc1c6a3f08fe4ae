"""Counts bytes, in CuPy."""

import cupy

_count = cupy.RawKernel(
    r"""
extern "C" __global__ void count(const unsigned char* bytes, int* counts, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&counts[bytes[i]], 1);
}
""",
    "count",
)


def histogram(data):
    counts = cupy.zeros(256, cupy.int32)
    _count((data.size // 256 + 1,), (256,), (data, counts, cupy.int32(data.size)))
    return counts
