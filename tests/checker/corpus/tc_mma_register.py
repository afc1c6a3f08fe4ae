import numpy as np

from tests.checker.harness import check


def reference(a, b):
    return a @ b


def run(kernel):
    def launch(a, b, c):
        (m, k), n = a.shape, b.shape[1]
        kernel((-(-n // 8), -(-m // 16)), (32,), (a, b, c, np.int32(m), np.int32(n), np.int32(k)))

    signature = "a: f16[M, K], b: f16[K, N] -> c: f32[M, N]"
    return check(launch, reference, signature=signature, where="M <= 17, N <= 9")
