"""A script as people write them: a class, constant memory, streams, events and a benchmark."""

import contextlib
import pickle

import cupy as cp
import cupyx.scipy.ndimage
import numpy as np
from cupy import RawModule, cuda
from cupyx.profiler import benchmark

SOURCE = r"""
struct Params { float alpha; int width; double scale; };
__constant__ float stencil[3][3];
__device__ unsigned steps;

extern "C" __global__ void diffuse(const float* __restrict__ u, float* v, Params p, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 && y == 0) ++steps;
    if (x >= p.width || y >= height) return;
    float sum = 0;
    for (int j = -1; j < 2; ++j)
        for (int i = -1; i < 2; ++i) {
            int row = (y + j + height) % height, column = (x + i + p.width) % p.width;
            sum += stencil[j + 1][i + 1] * u[row * p.width + column];
        }
    v[y * p.width + x] = (u[y * p.width + x] + p.alpha * sum) * p.scale;
}

extern "C" __global__ void total(float* const* fields, int count, size_t n, double* y, bool adds) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        for (int f = 0; f < count; ++f) atomicAdd(y, adds ? fields[f][i] : 0.0);
}
"""
PARAMS = np.dtype([("alpha", "f4"), ("width", "i4"), ("scale", "f8")], align=True)
LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)


class Heat:
    def __init__(self, start):
        self.module = RawModule(code=SOURCE, options=("--use_fast_math", "-std=c++17"))
        self.diffuse = self.module.get_function("diffuse")
        cp.ndarray((3, 3), cp.float32, self.module.get_global("stencil"))[...] = cp.asarray(
            LAPLACIAN
        )
        self.u = cp.array(start, dtype=cp.float32)
        self.v = cp.empty_like(self.u)

    def step(self):
        height, width = self.u.shape
        params = np.array([(0.1, width, 1.0)], PARAMS)
        self.diffuse(
            (-(-width // 8), -(-height // 8)), (8, 8), args=(self.u, self.v, params, height)
        )
        self.u, self.v = self.v, self.u


def step_on_any(u):
    xp = cp.get_array_module(u)
    return u + 0.1 * (sum(xp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u)


assert cp.cuda.is_available()
assert cuda.runtime.getDeviceCount() == 1
cp.cuda.set_allocator(cp.cuda.MemoryPool().malloc)
print(cuda.runtime.getDeviceProperties(0)["name"].decode())
start = cp.random.default_rng(1).random((13, 21), dtype=cp.float32)
heat, expected, (begin, end) = Heat(start), start.get(), (cuda.Event(), cuda.Event())
with cuda.Device(0), cuda.Stream(non_blocking=True) as stream:
    begin.record()
    for _ in range(3):
        heat.step()
        expected = step_on_any(expected)
    end.record(stream)
    end.synchronize()
assert cuda.get_elapsed_time(begin, end) > 0
np.testing.assert_allclose(pickle.loads(pickle.dumps(heat.u)).get(), expected, rtol=1e-5)
assert cp.allclose(step_on_any(heat.v), heat.u)
assert cp.ndarray((), cp.uint32, heat.module.get_global("steps")).item() == 3

table, out = cp.array([heat.u.data.ptr, heat.v.data.ptr], dtype=cp.uintp), cp.zeros(1)
blocks = cuda.Device().attributes["MultiProcessorCount"]
heat.module.get_function("total")((blocks,), (32,), (table, 2, heat.u.size, out.data, True))
assert abs(float(out[0]) - 2 * float(start.sum())) < 1e-2, f"{out[0]:.3f}"
assert heat.diffuse.max_threads_per_block >= 64
with contextlib.suppress(TypeError):  # which is no fault, since a GPU raises it too
    heat.diffuse((1,), (1,), (expected, heat.v, np.zeros(1, PARAMS), 1))
    raise AssertionError
print(benchmark(heat.step, n_repeat=1000))
cp.get_default_memory_pool().free_all_blocks()
assert cupyx.scipy.ndimage.convolve is not None
