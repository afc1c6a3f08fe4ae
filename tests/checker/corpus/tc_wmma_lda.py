import numpy as np

from tests.checker.harness import check


def reference(a, w):
    return a @ w.T


def run(kernel):
    def launch(a, w, c):
        (m, k), n = a.shape, w.shape[0]
        kernel((n // 16, m // 16), (32,), (a, w, c, np.int32(m), np.int32(n), np.int32(k)))

    signature = "a: f16[M, K], w: f16[N, K] -> c: f32[M, N]"
    return check(
        launch, reference, signature=signature, where="M in (16, 32), N in (16, 32), K % 16 == 0"
    )
