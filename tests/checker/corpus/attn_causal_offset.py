import numpy as np

from tests.checker.harness import check


def reference(q, k, v):
    seen = np.tri(len(q), len(k), len(k) - len(q), dtype=bool)
    s = np.where(seen, q @ k.T / 8, -np.inf)
    p = np.exp(s - s.max(-1, keepdims=True))
    return p @ v / p.sum(-1, keepdims=True)


def run(kernel):
    def launch(q, k, v, out):
        kernel((len(q),), (32,), (q, k, v, out, np.int32(len(q)), np.int32(len(k))))

    signature = "q: f16[Q, 64], k: f16[S, 64], v: f16[S, 64] -> out: f16[Q, 64]"
    return check(launch, reference, signature=signature, where="Q <= S")
