import numpy as np

import gpuops
from tests.checker.harness import check


def reference(a, b):
    return a @ b


def run(kernel):
    def launch(a, b, c):
        (m, k), n = a.shape, b.shape[1]
        grid = (-(-n // 64), m, -(-k // 128))
        parts, done = gpuops.empty((grid[2], m, n), "float32"), gpuops.zeros((m, grid[0]), "uint32")
        kernel(grid, (64,), (a, b, c, parts, done, np.int32(m), np.int32(n), np.int32(k)))

    signature = "a: f32[M, K], b: f32[K, N] -> c: f32[M, N]"
    return check(launch, reference, signature=signature)
