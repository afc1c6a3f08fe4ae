import numpy as np

from tests.checker.harness import check


def reference(a, b):
    return a @ b


def run(kernel):
    def launch(a, b, c):
        (m, k), n = a.shape, b.shape[1]
        kernel(
            (-(-n // 16), -(-m // 16)), (16, 16), (a, b, c, np.int32(m), np.int32(n), np.int32(k))
        )

    signature = "a: f32[M, K], b: f32[K, N] -> c: f32[M, N]"
    return check(launch, reference, signature=signature)
