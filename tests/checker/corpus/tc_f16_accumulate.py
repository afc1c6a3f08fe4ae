import numpy as np

from tests.checker.harness import check


def reference(p, v):
    return p @ v / p.sum(-1, keepdims=True)


def run(kernel):
    def launch(p, v, out):
        (m, k), n = p.shape, v.shape[1]
        kernel((-(-n // 8), -(-m // 16)), (32,), (p, v, out, np.int32(m), np.int32(n), np.int32(k)))

    signature = "p: f16[M, K], v: f16[K, N] -> out: f16[M, N]"
    return check(launch, reference, signature=signature, where="0.001 <= p <= 1, M <= 17, N <= 9")
